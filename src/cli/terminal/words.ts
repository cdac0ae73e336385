import { quote } from '../../errors.ts'
import type { TopicPartition } from '../../partitions.ts'

export const ONLY_A_PLAN = 'Nothing has been changed. Add --execute to do it.'

export function counted(count: number | bigint, noun: string): string {
  return `${count.toLocaleString('en-US')} ${noun}${Number(count) === 1 ? '' : 's'}`
}

export function named({ topic, partition }: TopicPartition): string {
  return `topic ${quote(topic)} partition ${partition}`
}

/** In its two largest units, as `--from` takes it. */
export function duration(ms: number): string {
  const seconds = Math.round(ms / 1000)
  const [minutes, hours, days] = [60, 3600, 86_400].map((unit) => Math.floor(seconds / unit)) as [
    number,
    number,
    number,
  ]
  if (days > 0) return `${days}d${hours % 24}h`
  if (hours > 0) return `${hours}h${minutes % 60}m`
  return minutes > 0 ? `${minutes}m${seconds % 60}s` : `${seconds}s`
}
