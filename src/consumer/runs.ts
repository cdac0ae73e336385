// For an object that runs one `Consumer` after another, as the kafkajs adapter's consumer does.
import { OdradekError } from '../errors.ts'
import type { Consumer } from './consumer.ts'

interface Attached {
  disable(): void
}

const byOwner = new WeakMap<object, Runs>()

export function runsOf(owner: object): Runs | undefined {
  return byOwner.get(owner)
}

/** Lets instrumentation that is set up once apply to every run. */
export class Runs {
  #current: Consumer | undefined
  #follower: { attach: (consumer: Consumer) => Attached; attached?: Attached } | undefined

  /** `owner` is the object that the application holds. */
  register(owner: object): void {
    byOwner.set(owner, this)
  }

  began(consumer: Consumer): void {
    this.#current = consumer
    consumer.on('close', () => (this.#current = undefined))
    if (this.#follower) this.#follower.attached = this.#follower.attach(consumer)
  }

  /** Attaches to the current run and to each later one, until the result is called. */
  follow(attach: (consumer: Consumer) => Attached): () => void {
    if (this.#follower) {
      throw new OdradekError('INVALID_STATE', 'The consumer is already instrumented. Call disable() on that first')
    }
    const follower = { attach, attached: this.#current && attach(this.#current) }
    this.#follower = follower
    return () => {
      if (this.#follower === follower) this.#follower = undefined
      follower.attached?.disable()
    }
  }
}
