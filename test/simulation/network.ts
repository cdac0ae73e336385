import { Duplex } from 'node:stream'
import type { SocketFactory } from '../../src/index.ts'
import type { Stage } from './stage.ts'
import type { Host } from './world.ts'

const SLOW_BYTES_PER_MS = 12
const SLOW_PIECE_BYTES = 4096

interface Link {
  /** Nothing crosses it any more, not even a hang-up. */
  silent: boolean
  hangUp(): void
}

/** One process's connections. Each has a latency of its own, so requests on two of them can overtake each other. */
export class Network {
  readonly #links = new Set<Link>()
  readonly socketFactory: SocketFactory
  #cutOff = false

  constructor({ world, cluster, random, scenario }: Stage, host: Host) {
    const slow = scenario.theme === 'slow link'
    this.socketFactory = (address) => {
      const latencyMs = random.int(1, scenario.maxLatencyMs)
      let far: Duplex | undefined
      let busyUntil = 0
      const send = (to: Host, work: () => unknown, bytes = 0) => {
        if (to === host && slow) busyUntil = Math.max(busyUntil, world.now) + Math.ceil(bytes / SLOW_BYTES_PER_MS)
        if (!link.silent) world.post(to, work, latencyMs + (to === host ? Math.max(0, busyUntil - world.now) : 0))
      }
      const link: Link = { silent: this.#cutOff, hangUp: () => send(world.outside, () => far?.destroy()) }
      const near = new Duplex({
        read() {},
        write(chunk: Buffer, _encoding, done) {
          const copy = Buffer.from(chunk)
          send(world.outside, () => far?.destroyed || far?.write(copy))
          done()
        },
        destroy: (error, done) => {
          this.#links.delete(link)
          link.hangUp()
          done(error)
        },
      })
      this.#links.add(link)
      send(world.outside, () => {
        far = cluster.socketFactory(address)
        far.on('data', (chunk: Buffer) => {
          // Frames arrive in pieces.
          const size = slow ? SLOW_PIECE_BYTES : random.chance(0.1) ? random.int(1, chunk.length) : chunk.length
          for (let at = 0, end = size; at < chunk.length; at = end, end = slow ? end + size : chunk.length) {
            const piece = chunk.subarray(at, end)
            send(host, () => near.destroyed || near.push(piece), piece.length)
          }
        })
        far.on('error', (error) => send(host, () => near.destroy(error)))
        far.on('close', () => send(host, () => near.destroy()))
      })
      return near
    }
  }

  get open(): number {
    return this.#links.size
  }

  /** As the kernel does for a process that has died. */
  hangUp(): void {
    for (const link of this.#links) link.hangUp()
  }

  /** Connections that are open or made meanwhile stay silent for good. */
  setCutOff(cutOff: boolean): void {
    this.#cutOff = cutOff
    for (const link of this.#links) link.silent ||= cutOff
  }
}
