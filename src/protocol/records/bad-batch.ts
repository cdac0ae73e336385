/** The most that one batch may inflate to. Brokers accept 1 MiB on the wire by default. */
export const MAX_INFLATED_BYTES = 256 * 1024 * 1024

/** The most records and headers in one batch. Each costs far more as an object than it does on the wire. */
export const MAX_BATCH_ITEMS = 4_000_000

/** What is wrong with a batch. The reader, which knows where the batch lies, turns it into an `OdradekError`. */
export class BadBatch extends Error {
  readonly code: 'CORRUPT_BATCH' | 'BATCH_TOO_LARGE' | 'UNSUPPORTED_CODEC'

  constructor(code: BadBatch['code'], problem: string, options?: ErrorOptions) {
    super(problem, options)
    this.code = code
  }
}

export function corrupt(reason: string, options?: ErrorOptions): BadBatch {
  return new BadBatch('CORRUPT_BATCH', `is corrupt: ${reason}`, options)
}

export function inflatesPast(maxBytes: number): BadBatch {
  return tooLarge(`inflates to more than ${maxBytes} bytes`)
}

export function tooManyItems(): BadBatch {
  return tooLarge(`holds more than ${MAX_BATCH_ITEMS} records and headers`)
}

function tooLarge(problem: string): BadBatch {
  return new BadBatch('BATCH_TOO_LARGE', `${problem}, which is the limit; have its producer write smaller batches`)
}
