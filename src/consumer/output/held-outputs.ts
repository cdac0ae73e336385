import { backoffMs, sleep } from '../../async.ts'
import { isRetriable, type OdradekError } from '../../errors.ts'
import type { Processing } from '../../processing/processing.ts'
import { isAboutTopic } from './letter-limit.ts'

/** What can be done with one output. */
export interface OutputSteps<Pending> {
  /** Sends it, with others behind it. */
  send(pending: Pending): void
  /** Sends it alone. Resolves when it has ended, or with the error if it `mustWait` again. */
  probe(pending: Pending): Promise<OdradekError | undefined>
  /** Resolves with true if it has ended, since its input was given up or the consumer is stopping. */
  giveUp(pending: Pending, refusal: OdradekError): Promise<boolean>
}

interface Held<Pending> {
  queue: Pending[]
  error: OdradekError
}

/** Whether the outputs behind this one would fail too. */
export function mustWait(error: OdradekError): boolean {
  return isRetriable(error) || isAboutTopic(error)
}

/** The outputs for topics that take none at present. They wait in their order, and only the first is tried. */
export class HeldOutputs<Pending extends { readonly sequence: number }> {
  readonly #processing: Processing
  readonly #steps: OutputSteps<Pending>
  readonly #topics = new Map<string, Held<Pending>>()

  constructor(processing: Processing, steps: OutputSteps<Pending>) {
    this.#processing = processing
    this.#steps = steps
  }

  /** Gives false if nothing is held for the topic. */
  join(topic: string, pending: Pending): boolean {
    return this.#topics.size > 0 && this.#topics.get(topic)?.queue.push(pending) !== undefined
  }

  hold(topic: string, pending: Pending, error: OdradekError): void {
    if (this.join(topic, pending)) return
    const held = { queue: [pending], error }
    this.#topics.set(topic, held)
    this.#retry(topic, held).catch(this.#processing.lifecycle.fail)
  }

  async #retry(topic: string, held: Held<Pending>): Promise<void> {
    const { cluster, failures } = this.#processing
    const inOrder = (): Pending[] => held.queue.sort((a, b) => a.sequence - b.sequence)
    for (let attempt = 0; ; attempt++) {
      await sleep(backoffMs(attempt, 100), cluster.signal)
      if (isAboutTopic(held.error)) {
        const queue = inOrder()
        let ended = 0
        while (ended < queue.length && (await this.#steps.giveUp(queue[ended] as Pending, held.error))) ended++
        queue.splice(0, ended)
      }
      const first = inOrder().shift()
      const error = first && (await this.#steps.probe(first))
      if (!error) break
      held.error = error
      held.queue.unshift(first)
    }
    this.#topics.delete(topic)
    if (this.#topics.size === 0) failures.outputOutage.end()
    for (const pending of inOrder()) this.#steps.send(pending)
  }
}
