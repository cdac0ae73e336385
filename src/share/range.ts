/** Kafka's acknowledgement types. */
export const GAP = 0
export const ACCEPT = 1
export const RELEASE = 2
export const REJECT = 3
export const RENEW = 4
export type Outcome = typeof GAP | typeof ACCEPT | typeof RELEASE | typeof REJECT

const OPEN = 5
const SENT = 6

/** How long an outcome waits for others to share its request. */
const LINGER_MS = 20
const RESEND_MS = 100

export interface AcquiredRecords {
  firstOffset: bigint
  lastOffset: bigint
  deliveryCount: number
}

export interface AcknowledgementBatch {
  firstOffset: bigint
  lastOffset: bigint
  acknowledgeTypes: [number]
}

/** Consecutive offsets that the broker locked together, and what has become of each. */
export class Range {
  readonly firstOffset: bigint
  readonly size: number
  readonly deliveryCount: number
  readonly #states: Uint8Array
  readonly #onDue: () => void
  #taken = 0
  #open: number
  #reserved = 0
  #unsent = 0
  #dueAt = Infinity

  /** `onDue` is called when the time for a request has changed. */
  constructor({ firstOffset, lastOffset, deliveryCount }: AcquiredRecords, onDue: () => void) {
    this.firstOffset = firstOffset
    this.size = this.#open = Number(lastOffset - firstOffset) + 1
    this.deliveryCount = deliveryCount
    this.#states = new Uint8Array(this.size).fill(OPEN)
    this.#onDue = onDue
  }

  /** How many offsets, from the first, have been handed out or passed over. */
  get taken(): number {
    return this.#taken
  }

  get waiting(): number {
    return this.size - this.#taken
  }

  /** Offsets without an outcome. */
  get open(): number {
    return this.#open
  }

  /** Some offset still needs its record's bytes. */
  get inUse(): boolean {
    return this.#open > this.#reserved
  }

  /** Outcomes that the broker has not been sent. */
  get unsent(): number {
    return this.#unsent
  }

  /** When those must go. */
  get dueAt(): number {
    return this.#dueAt
  }

  /** Gives the index of the next waiting offset. */
  take(): number {
    return this.#taken++
  }

  acknowledge(index: number, outcome: Outcome): void {
    this.#states[index] = outcome
    this.#open--
    if (this.#unsent++ === 0) this.#dueAt = performance.now() + LINGER_MS
    if (this.#unsent === 1 || this.#open === 0) this.#onDue()
  }

  /** The offset stays locked until the returned function releases it. */
  reserveRelease(index: number): () => void {
    this.#reserved++
    this.#onDue()
    return () => {
      this.#reserved--
      this.acknowledge(index, RELEASE)
    }
  }

  /** Acknowledges waiting offsets without handing them out. */
  passOver(outcome: Outcome, end = this.size): void {
    while (this.#taken < Math.min(end, this.size)) this.acknowledge(this.#taken++, outcome)
  }

  /** Adds the unsent outcomes to `out`, and counts them as sent. */
  takeOutcomes(out: AcknowledgementBatch[]): void {
    this.#eachRun((state, start, end) => {
      if (state >= OPEN) return
      out.push(this.#batch(start, end, state))
      this.#states.fill(SENT, start, end)
    })
    this.#unsent = 0
    this.#dueAt = Infinity
  }

  /** Makes a batch of `takeOutcomes` unsent again, if it is this range's. */
  resend({ firstOffset, lastOffset, acknowledgeTypes }: AcknowledgementBatch): void {
    const start = Number(firstOffset - this.firstOffset)
    const end = Number(lastOffset - this.firstOffset) + 1
    if (start < 0 || end > this.size || this.#states[start] !== SENT) return
    this.#states.fill(acknowledgeTypes[0], start, end)
    this.#unsent += end - start
    this.#dueAt = Math.min(this.#dueAt, performance.now() + RESEND_MS)
  }

  addRenewals(out: AcknowledgementBatch[]): void {
    this.#eachRun((state, start, end) => {
      if (state === OPEN) out.push(this.#batch(start, end, RENEW))
    })
  }

  #batch(start: number, end: number, type: number): AcknowledgementBatch {
    const { firstOffset } = this
    return {
      firstOffset: firstOffset + BigInt(start),
      lastOffset: firstOffset + BigInt(end - 1),
      acknowledgeTypes: [type],
    }
  }

  #eachRun(visit: (state: number, start: number, end: number) => void): void {
    const states = this.#states
    for (let start = 0, end = 1; start < states.length; start = end++) {
      const state = states[start] as number
      while (end < states.length && states[end] === state) end++
      visit(state, start, end)
    }
  }
}
