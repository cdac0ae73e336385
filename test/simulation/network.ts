import { Duplex } from 'node:stream'
import type { SocketFactory } from '../../src/index.ts'
import type { TestCluster } from '../../src/testing/index.ts'
import type { Random } from '../chaos/random.ts'
import type { Host, World } from './world.ts'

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

  constructor(world: World, host: Host, cluster: TestCluster, random: Random, maxLatencyMs: number) {
    this.socketFactory = (address) => {
      const latencyMs = random.int(1, maxLatencyMs)
      let far: Duplex | undefined
      const send = (to: Host, work: () => unknown) => {
        if (!link.silent) world.post(to, work, latencyMs)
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
          const cut = random.chance(0.1) ? random.int(1, chunk.length - 1) : chunk.length
          for (const piece of [chunk.subarray(0, cut), chunk.subarray(cut)]) {
            if (piece.length > 0) send(host, () => near.destroyed || near.push(piece))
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
