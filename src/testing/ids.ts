/** A UUID in Kafka's spelling. It comes from `Math.random`, so that a seeded simulation repeats exactly. */
export function randomId(): string {
  return Buffer.from(Array.from({ length: 16 }, () => Math.floor(Math.random() * 256))).toString('base64url')
}
