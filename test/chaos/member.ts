// One consumer process of a chaos run. Its history goes to a file with blocking writes, so SIGKILL loses none of it.
import { subscribe } from 'node:diagnostics_channel'
import { openSync, writeSync } from 'node:fs'
import type { Socket } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import type { Worker } from 'node:worker_threads'
import { type Plan, startService } from './applications/index.ts'
import type { Happening } from './history.ts'
import { Random } from './random.ts'

export interface Brief {
  member: string
  seed: number
  file: string
  plan: Plan
}

/** `cut` resets every connection, and `deafen` leaves them open with nothing arriving. */
export type Order = 'stop' | 'close' | 'cut' | 'deafen' | 'kill thread' | 'behave'

const { member, seed, file, plan }: Brief = JSON.parse(process.argv[2] as string)
const descriptor = openSync(file, 'a')
const tell = (happening: Happening) => {
  writeSync(descriptor, `${JSON.stringify({ at: Date.now(), member, ...happening })}\n`)
}

// Watching from the side leaves the consumer on its default sockets.
const sockets = new Set<Socket>()
subscribe('net.client.socket', (message) => {
  const { socket } = message as { socket: Socket }
  socket.once('connect', () => sockets.add(socket)).once('close', () => sockets.delete(socket))
})

const threads = new Set<Worker>()
process.on('worker', (thread) => threads.add(thread.once('exit', () => threads.delete(thread))))

const { application, work, ended } = startService(plan, {
  random: new Random(seed),
  tell,
  sleep,
  listen: subscribe,
  fails: () => false,
  explains: ({ code }) => code === 'BROKERS_UNREACHABLE',
})
const sampling = setInterval(() => application.sample(), 1000)
const orders: Record<Order, () => void> = {
  stop: () => application.stop(),
  close: () => application.close(),
  cut: () => sockets.forEach((socket) => socket.resetAndDestroy()),
  deafen: () => sockets.forEach((socket) => socket.pause()),
  'kill thread': () => {
    const [oldest] = threads
    if (oldest) tell({ type: 'thread killed' })
    void oldest?.terminate()
  },
  behave: () => (work.behaves = true),
}
process.on('message', (order: Order) => orders[order]())
await ended
clearInterval(sampling)
// The process must now end by itself, which shows that the consumer has left nothing open.
process.disconnect()
