// One consumer process of a chaos run. Its history goes to a file with blocking writes, so SIGKILL loses none of it.
import { subscribe } from 'node:diagnostics_channel'
import { openSync, writeSync } from 'node:fs'
import type { Socket } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import { Application, type Plan } from './application.ts'
import type { Happening } from './history.ts'
import { Random } from './random.ts'

export interface Brief {
  member: string
  seed: number
  file: string
  plan: Plan
}

/** `cut` resets every connection, and `deafen` leaves them open with nothing arriving. */
export type Order = 'stop' | 'close' | 'cut' | 'deafen' | 'behave'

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

const application = new Application(plan, { random: new Random(seed), tell, sleep, unreachable: () => true })
const orders: Record<Order, () => void> = {
  stop: () => application.consumer.stop(),
  close: () => application.close(),
  cut: () => sockets.forEach((socket) => socket.resetAndDestroy()),
  deafen: () => sockets.forEach((socket) => socket.pause()),
  behave: () => (application.behaves = true),
}
process.on('message', (order: Order) => orders[order]())
await application.run()
// The process must now end by itself, which shows that the consumer has left nothing open.
process.disconnect()
