import type { ClusterOptions } from '../cluster/index.ts'
import { shellWord } from '../errors.ts'
import type { TopicPartition } from '../partitions.ts'

export interface CommandOptions extends Pick<ClusterOptions, 'brokers' | 'tls' | 'sasl'> {
  groupId?: string
  isolation?: 'read_committed' | 'read_uncommitted'
  /** Records finish in any order, so the commit may stand before the one that failed. */
  outOfOrder?: boolean
}

/**
 * Sentences for an error that stops a consumer at a record: the commands that show it and, in a group, skip it.
 * `readable` is false for a corrupt batch, which has nothing to show. Empty if neither command applies.
 */
export function recordCommands(
  options: CommandOptions,
  { topic, partition, offset }: TopicPartition & { offset: bigint },
  readable = true,
): string {
  const { brokers, tls, sasl, groupId, isolation, outOfOrder } = options
  // Credentials are left out: the command takes them from its own file or variables, and asks if they are missing.
  const place = [
    ...(typeof brokers === 'function' ? [] : [flag('-b', '--brokers', [brokers].flat().join(','))]),
    ...(tls ? ['--tls'] : []),
    ...(sasl && !('authenticate' in sasl) ? [flag('--mechanism', '--mechanism', sasl.mechanism)] : []),
    ...(isolation === 'read_uncommitted' ? ['--isolation read_uncommitted'] : []),
    `${flag('-t', '--topic', topic)} -p ${partition} -o ${offset}`,
  ].join(' ')
  const sentences = readable ? [`To see it, run \`odradek consume ${place} -n 1 -f pretty\``] : []
  if (groupId !== undefined) {
    const skip = `odradek skip ${flag('-g', '--group', groupId)} ${place}${outOfOrder ? ' --ahead' : ''} --execute`
    sentences.push(`To skip it, stop the group's members and run \`${skip}\``)
  }
  return sentences.join('. ')
}

/** A value that begins with a dash would read as another flag. */
function flag(short: string, long: string, value: string): string {
  return value.startsWith('-') ? `${long}=${shellWord(value)}` : `${short} ${shellWord(value)}`
}
