import type { ConfigEntry } from '../../admin/index.ts'
import { OdradekError, printable } from '../../errors.ts'
import { COMMON_FLAGS, JSON_OUTPUT, parseFlags, TOPIC } from '../arguments/flags.ts'
import { parseTopic } from '../arguments/values.ts'
import { Session } from '../connection/session.ts'
import { gatherSettings } from '../connection/settings.ts'
import { TOPICS_HELP } from '../help.ts'
import { usageError } from '../messages.ts'
import type { Output } from '../terminal/output.ts'
import { jsonLine, paragraphs, table } from '../terminal/table.ts'
import { counted } from '../terminal/words.ts'

const FLAGS = { ...COMMON_FLAGS, ...TOPIC, ...JSON_OUTPUT, internal: { type: 'boolean' } } as const

export async function topics(args: string[], output: Output, signal: AbortSignal): Promise<void> {
  if (/^(create|delete|alter)$/.test(args[0] ?? '') && /^[^-]/.test(args[1] ?? '')) {
    throw usageError('odradek topics only lists and shows topics. Use kafka-topics.sh, or Admin from code')
  }
  const flags = parseFlags('topics', args, FLAGS, 'topic')
  if (flags.help) return output.show(TOPICS_HELP)
  const topic = flags.topic === undefined ? undefined : parseTopic(flags.topic)
  await Session.run(gatherSettings(flags, process.env), signal, async (session) => {
    await output.show(await (topic === undefined ? list(session, flags) : detail(session, topic, flags.json)))
  })
}

async function list({ admin }: Session, flags: { json?: boolean; internal?: boolean }): Promise<string> {
  const rows = (await admin.describeTopics())
    .filter(({ internal }) => flags.internal || !internal)
    .map(({ topic, partitions }) => ({
      topic,
      partitions: partitions.length,
      replicationFactor: partitions[0]?.replicas.length ?? 0,
      offline: partitions.filter(({ leader }) => leader === null).length,
      underReplicated: partitions.filter(({ replicas, inSyncReplicas }) => inSyncReplicas.length < replicas.length)
        .length,
    }))
  if (flags.json) return jsonLine(rows)
  const titles = ['TOPIC', '>PARTITIONS', '>REPLICAS', '>OFFLINE', '>UNDER-REPLICATED']
  return paragraphs(table(titles, rows.map(Object.values)))
}

async function detail(session: Session, topic: string, json: boolean | undefined): Promise<string> {
  const [description] = await session.admin.describeTopics([topic])
  const all = description?.partitions ?? []
  // Nobody could answer for the others, and this is how one finds out which they are.
  const online = all.filter(({ leader }) => leader !== null).map(({ partition }) => ({ topic, partition }))
  const [extents, config] = await Promise.all([session.extents(online), ownConfig(session, topic)])
  const byNumber = new Map(extents.map((extent) => [extent.partition, extent]))
  const partitions = all.map((each) => {
    const { start = null, end = null } = byNumber.get(each.partition) ?? {}
    return { ...each, start, end }
  })
  if (json) return jsonLine({ ...description, partitions, config })

  const rows = partitions.map(({ partition, leader, replicas, inSyncReplicas, start, end }) => {
    return [partition, leader, replicas.join(','), inSyncReplicas.join(',') || null, start, end]
  })
  const settings = Object.entries(config ?? {}).map(([name, value]) => printable(`${name}=${value}`))
  return paragraphs(
    [`Topic ${topic}: ${counted(partitions.length, 'partition')}`, ...settings].join('\n  '),
    table(['>PARTITION', '>LEADER', 'REPLICAS', 'IN-SYNC', '>START', '>END'], rows),
  )
}

/** What is set for this topic itself. Null if this principal may not read it, which takes an ACL of its own. */
async function ownConfig({ admin }: Session, topic: string): Promise<Record<string, ConfigEntry['value']> | null> {
  try {
    const own = (await admin.describeConfig({ topic })).filter(({ source }) => source === 'DYNAMIC_TOPIC_CONFIG')
    return Object.fromEntries(own.map(({ name, value }) => [name, value]))
  } catch (error) {
    if (error instanceof OdradekError && ['AUTHORIZATION_FAILED', 'UNSUPPORTED_VERSION'].includes(error.code))
      return null
    throw error
  }
}
