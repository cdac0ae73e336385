export interface Due {
  at: number
  /** Keeps those of one millisecond in order. */
  serial: number
  /** Unset once it is called off. */
  run: (() => void) | undefined
}

const before = (a: Due, b: Due) => a.at < b.at || (a.at === b.at && a.serial < b.serial)

/** Virtual time, which jumps to whatever is due next. */
export class Clock {
  now = 0
  readonly #heap: Due[] = []
  #serial = 0

  after(ms: number, run: () => void): Due {
    const heap = this.#heap
    const due = { at: this.now + ms, serial: this.#serial++, run }
    let index = heap.length
    for (; index > 0 && before(due, heap[(index - 1) >> 1]!); index = (index - 1) >> 1)
      heap[index] = heap[(index - 1) >> 1]!
    heap[index] = due
    return due
  }

  /** Runs one thing. */
  next(): void {
    for (let due = this.#pop(); due; due = this.#pop()) {
      if (!due.run) continue
      this.now = due.at
      return due.run()
    }
  }

  #pop(): Due | undefined {
    const heap = this.#heap
    const first = heap[0]
    const last = heap.pop()
    if (!last || heap.length === 0) return first
    let index = 0
    for (let child = 1; child < heap.length; index = child, child = 2 * child + 1) {
      if (child + 1 < heap.length && before(heap[child + 1]!, heap[child]!)) child++
      if (before(last, heap[child]!)) break
      heap[index] = heap[child]!
    }
    heap[index] = last
    return first
  }
}
