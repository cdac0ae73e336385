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
  /** Offsets before this one have been handed out or settled. */
  taken = 0
  /** Offsets without an outcome. */
  open: number
  /** Outcomes that the broker has not been sent, and when they must go. */
  unsent = 0
  dueAt = Infinity
  readonly #states: Uint8Array

  constructor(acquired: { firstOffset: bigint; lastOffset: bigint; deliveryCount: number }) {
    this.firstOffset = acquired.firstOffset
    this.size = this.open = Number(acquired.lastOffset - acquired.firstOffset) + 1
    this.deliveryCount = acquired.deliveryCount
    this.#states = new Uint8Array(this.size).fill(OPEN)
  }

  /** True if this changes when a request should go. */
  settle(index: number, outcome: Outcome): boolean {
    this.#states[index] = outcome
    this.open--
    if (this.unsent++ > 0) return this.open === 0
    this.dueAt = performance.now() + LINGER_MS
    return true
  }

  /** Adds the unsent outcomes to `out`, and counts them as sent. */
  takeOutcomes(out: AcknowledgementBatch[]): void {
    this.#eachRun((state, start, end) => {
      if (state >= OPEN) return
      out.push(this.#batch(start, end, state))
      this.#states.fill(SENT, start, end)
    })
    this.unsent = 0
    this.dueAt = Infinity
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
