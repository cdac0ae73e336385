import type { GroupMember } from '../../admin/index.ts'
import { printable } from '../../errors.ts'
import { byTopic, comparePartitions } from '../../partitions.ts'
import { COMMON_FLAGS, GROUP, JSON_OUTPUT, parseFlags } from '../arguments/flags.ts'
import { Session } from '../connection/session.ts'
import { gatherSettings } from '../connection/settings.ts'
import { GROUPS_HELP } from '../help.ts'
import { lagTable } from '../lag/tables.ts'
import type { Output } from '../terminal/output.ts'
import { jsonLine, paragraphs, table } from '../terminal/table.ts'
import { counted } from '../terminal/words.ts'

const FLAGS = { ...COMMON_FLAGS, ...GROUP, ...JSON_OUTPUT } as const

export async function groups(args: string[], output: Output, signal: AbortSignal): Promise<void> {
  const flags = parseFlags('groups', args, FLAGS, 'group')
  if (flags.help) return output.show(GROUPS_HELP)
  const { group, json } = flags
  await Session.run(gatherSettings(flags, process.env), signal, async (session) => {
    await output.show(await (group === undefined ? list(session, json) : detail(session, group, json)))
  })
}

async function list({ admin }: Session, json: boolean | undefined): Promise<string> {
  const listed = await admin.listGroups()
  if (json) return jsonLine(listed)
  const rows = listed.map(({ groupId, type, state }) => [groupId, type, state])
  return paragraphs(table(['GROUP', 'PROTOCOL', 'STATE'], rows))
}

async function detail({ admin, isolation }: Session, groupId: string, json: boolean | undefined): Promise<string> {
  const group = await admin.describeGroup(groupId)
  const members = group.members.map((member) => ({ ...member, rawMetadata: undefined, rawAssignment: undefined }))
  const lag = group.type === 'share' ? null : await admin.groupLag(groupId, { isolation })
  if (json) return jsonLine({ ...group, members, lag })

  const facts = [group.state, `${group.type} protocol`, counted(members.length, 'member')]
  if (group.assignor && members.length > 0) facts.push(`assignor ${group.assignor}`)
  const rows = members.map(({ memberId, instanceId, clientId, clientHost, assignment }) => {
    return [memberId, instanceId, clientId, clientHost.replace(/^\//, ''), listed(assignment) || null]
  })
  return paragraphs(
    printable(`Group ${groupId}: ${facts.join(', ')}`),
    rows.length > 0 && table(['MEMBER', 'INSTANCE', 'CLIENT', 'HOST', 'PARTITIONS'], rows),
    lag !== null && lag.length > 0 && lagTable(lag),
  )
}

function listed(assignment: GroupMember['assignment']): string {
  const sorted = assignment.toSorted(comparePartitions)
  return byTopic(sorted, (topic, own) => `${topic}[${own.map(({ partition }) => partition).join(',')}]`).join(' ')
}
