import type { TestCluster } from '../../src/testing/index.ts'
import type { Stage } from './stage.ts'

/** Leaves out what is empty or zero, and bytes. */
function brief(body: unknown): string {
  return JSON.stringify(body, (_key, value) => {
    if (typeof value === 'bigint') return Number(value)
    return !value || value.length === 0 || value.type === 'Buffer' ? undefined : value
  }).replaceAll('"', '')
}

/** Adds each request and its reply to the history. No virtual time passes, so the history stays the same. */
export function traceRequests(cluster: TestCluster, { events, world }: Stage): void {
  cluster.intercept('*', async (call) => {
    if (call.api === 'ApiVersions') return
    const note = (text: string) => events.push({ at: world.now, member: call.clientId, type: 'note', text })
    note(`> ${call.api} ${call.nodeId} ${brief(call.request)}`)
    note(`< ${call.api} ${call.nodeId} ${brief(await call.next())}`)
  })
}
