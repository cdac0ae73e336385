// One client copies a topic to another. A record counts when its offset is committed, and time runs from commit to commit.
import { finish, input as job, startClock } from '../shared/measure.mjs'

const { copy } = await import(`./copiers/${job.client.split(' ')[0]}.mjs`)
const offsets = new Map()
let firstAt
let start

function afterCommit() {
  const total = [...offsets.values()].reduce((sum, offset) => sum + offset, 0)
  if (total === 0) return
  firstAt ??= performance.now()
  if (performance.now() - firstAt >= job.warmUpMs) start ??= { total, clock: startClock() }
  const times = start?.clock()
  // The last commit of the input would come after a wait.
  const nearEnd = total > job.backlog * 0.9
  if (nearEnd && !(times?.wallMs > 200)) throw new Error('The input ran out')
  if (nearEnd || times?.wallMs >= job.windowMs)
    finish({ records: total - start.total, total, ...times }, job.client === 'confluent')
}

await copy(job, (partition, offset) => {
  offsets.set(partition, offset)
  queueMicrotask(afterCommit)
})
