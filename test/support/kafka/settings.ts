import type { KafkaVersion } from './jvm.ts'

/** Broker settings that make tests quick. A release ignores those it does not know. */
export function testSettings(version: KafkaVersion, nodes: number): Record<string, string | number> {
  const replicas = Math.min(nodes, 3)
  const inSync = nodes >= 3 ? 2 : 1
  return {
    'auto.create.topics.enable': 'false',
    'default.replication.factor': replicas,
    'min.insync.replicas': inSync,
    // Records with made-up timestamps must not expire.
    'log.retention.ms': -1,
    'log.cleaner.backoff.ms': 200,
    'log.cleaner.dedupe.buffer.size': 8 << 20,
    'offsets.topic.replication.factor': replicas,
    'offsets.topic.num.partitions': 1,
    'transaction.state.log.replication.factor': replicas,
    'transaction.state.log.min.isr': inSync,
    'transaction.state.log.num.partitions': 1,
    'share.coordinator.state.topic.replication.factor': replicas,
    'share.coordinator.state.topic.min.isr': inSync,
    'share.coordinator.state.topic.num.partitions': 1,
    'group.initial.rebalance.delay.ms': 0,
    'group.min.session.timeout.ms': 1000,
    'group.consumer.min.heartbeat.interval.ms': 200,
    'group.consumer.heartbeat.interval.ms': 200,
    'group.consumer.min.session.timeout.ms': 3000,
    'group.consumer.session.timeout.ms': 6000,
    'group.consumer.assignment.interval.ms': 0,
    'group.share.assignment.interval.ms': 0,
    'group.share.min.heartbeat.interval.ms': 200,
    'group.share.heartbeat.interval.ms': 200,
    'group.share.min.record.lock.duration.ms': 1000,
    ...(version === '3.9.1' && { 'group.coordinator.rebalance.protocols': 'classic,consumer' }),
    ...(nodes > 1 && {
      'replica.selector.class': 'org.apache.kafka.common.replica.RackAwareReplicaSelector',
      'broker.heartbeat.interval.ms': 300,
      'broker.session.timeout.ms': 2000,
      'replica.lag.time.max.ms': 3000,
      'replica.fetch.backoff.ms': 100,
      'controller.quorum.fetch.timeout.ms': 1000,
      'controller.quorum.election.timeout.ms': 500,
      'auto.leader.rebalance.enable': 'false',
    }),
  }
}
