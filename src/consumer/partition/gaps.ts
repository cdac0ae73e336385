import { OdradekError, quote } from '../../errors.ts'
import type { Gap } from '../../fetch/index.ts'

const CAUSES: Record<Gap['reason'], string> = {
  deleted: 'the records there were deleted before they were read',
  truncated: 'the log was cut back after a leader change, and records read from the cut part may be gone',
  'out-of-range': 'it is past the end of the log',
  recreated: 'the topic was deleted and created again',
}

export function gapError({ topic, partition, from, to, reason }: Gap, resumes: boolean): OdradekError {
  const next = resumes ? `Going on at offset ${to}` : `To go on, seek() or reset the group to offset ${to}`
  const message = `Offset ${from} of topic ${quote(topic)} partition ${partition} cannot be read: ${CAUSES[reason]}. ${next}`
  const code = reason === 'recreated' ? 'TOPIC_RECREATED' : 'OFFSET_OUT_OF_RANGE'
  return new OdradekError(code, message, { topic, partition, offset: from })
}
