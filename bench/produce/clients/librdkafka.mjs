export function librdkafkaConfig({ compression = 'none', settings }) {
  return {
    acks: -1,
    'compression.codec': compression,
    'linger.ms': settings.lingerMs,
    'batch.num.messages': 100_000,
    'socket.nagle.disable': true,
  }
}
