import { outputOf, spawnJava } from '../support/kafka/index.ts'
import { nameOf, type Written } from './history.ts'

/** What became of one topic's records. */
export interface Ledger {
  acknowledged: Written[]
  aborted: number[]
}

/** Writes numbered records with the Java producer until `stopped` settles. */
export async function writeUntil(
  stopped: Promise<unknown>,
  brokers: string,
  seed: number,
  partitions: number,
  topics: string[],
): Promise<Map<string, Ledger>> {
  const args = [brokers, String(seed), String(partitions), ...topics]
  const child = await spawnJava(new URL('Writer.java', import.meta.url), args, { logLevel: 'off' })
  const { stdin } = child
  // `outputOf` would end the input at once.
  const output = outputOf(Object.assign(child, { stdin: null }), 'The Java writer')
  stdin.on('error', () => {})
  void stopped.then(
    () => stdin.end(),
    () => stdin.end(),
  )
  const ledgers = new Map(topics.map((topic): [string, Ledger] => [topic, { acknowledged: [], aborted: [] }]))
  for (const line of (await output).split('\n')) {
    const [outcome, topic = '', id, key = '', partition, offset] = line.split(' ')
    if (outcome === 'aborted') ledgers.get(topic)?.aborted.push(Number(id))
    if (outcome !== 'acknowledged') continue
    const place = { partition: nameOf({ topic, partition: Number(partition) }), offset: Number(offset) }
    ledgers.get(topic)?.acknowledged.push({ ...place, id: Number(id), key })
  }
  return ledgers
}
