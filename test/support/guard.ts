// Runs around every test file, and fails it on an unhandled rejection or a handle that would keep a process alive.
import { setImmediate, setTimeout } from 'node:timers/promises'
import { afterAll } from 'vitest'

const HANDLES: Record<string, string> = {
  TCPSocketWrap: 'socket',
  TCPServerWrap: 'server',
  Timeout: 'timer',
  ProcessWrap: 'child process',
}
const GRACE_POLLS = 100

const rejections: unknown[] = []
process.on('unhandledRejection', (reason) => rejections.push(reason))

async function openHandles(): Promise<string[]> {
  // A timer counts as active until its callback has returned.
  await setImmediate()
  return process.getActiveResourcesInfo().flatMap((type) => HANDLES[type] ?? [])
}

// No hook timeout: its timer would look like a leak.
afterAll(async () => {
  let leaked = await openHandles()
  // Closing takes a moment, and the runner has short timers of its own.
  for (let poll = 0; leaked.length > 0 && poll < GRACE_POLLS; poll++) {
    await setTimeout(20)
    leaked = await openHandles()
  }
  if (rejections.length > 0) throw new Error(`Unhandled rejection: ${String(rejections[0])}`, { cause: rejections[0] })
  if (leaked.length > 0) throw new Error(`Left open by this test file: ${leaked.join(', ')}`)
}, 0)
