import {
  BatchReader,
  type BatchSource,
  type Compression,
  type DecodeSettings,
  type InflatedRun,
  keepInThread,
  Region,
  type Span,
  scanBatches,
} from '../protocol/records/index.ts'

/** The bytes of one fetch response. They stay in memory until the last of its chunks has been read. */
export interface Frame {
  readonly chunks: Chunk[]
  readonly size: number
}

/** Consecutive batches that are inflated ahead of the reader. */
interface Run {
  at: number
  end: number
  heldBytes: number
  /** Undefined until the job is back. Spans are made on demand, since V8 would learn to allocate lasting ones as old. */
  result: { region: Region; batches: number[]; indexes: Map<number, number> } | undefined
}

/** What one response holds for one partition, still as bytes: records are made only when they are about to be taken. */
export class Chunk {
  frame: Frame
  bytes: Buffer
  reader: BatchReader
  /** Of the last batch that is compressed. */
  readonly compression: Compression
  readonly owner: { readable(): void }
  #runs: Run[] = []
  #plannedTo = 0

  constructor(
    frame: Frame,
    bytes: Buffer,
    source: BatchSource,
    settings: DecodeSettings,
    compression: Compression,
    owner: Chunk['owner'],
  ) {
    this.frame = frame
    this.bytes = bytes
    this.reader = new BatchReader(bytes, source, settings)
    this.compression = compression
    this.owner = owner
  }

  get inflatedBytes(): number {
    let bytes = this.reader.inflatedBytes
    for (const run of this.#unreadRuns()) bytes += run.heldBytes
    return bytes
  }

  /** How far the next batch is from being inflated. */
  get next(): 'inflated' | 'with its job' | 'left out' | 'unplanned' {
    const [run] = this.#unreadRuns()
    const at = this.reader.bytesRead
    if (this.reader.inflatedBytes > 0 || run?.result?.indexes.has(at)) return 'inflated'
    if (!run) return 'unplanned'
    return run.result ? 'left out' : 'with its job'
  }

  /** The next whole batches, of about `bytes`, that no run holds. */
  nextRun(bytes: number): Buffer {
    const rest = this.bytes.subarray(this.#plannedTo)
    // A short remainder is not worth a job of its own.
    return rest.subarray(0, scanBatches(rest, rest.length < bytes * 1.5 ? Infinity : bytes).wholeBytes)
  }

  /** Takes `length` bytes as a run, and gives the function for its result. */
  reserveRun(length: number, maxBytes: number): (inflated: InflatedRun | undefined) => void {
    const run: Run = { at: this.#plannedTo, end: this.#plannedTo + length, heldBytes: maxBytes, result: undefined }
    this.#plannedTo = run.end
    this.#runs.push(run)
    this.reader.inflatedAhead = this.#inflatedAhead
    return (inflated) => {
      const { batches = [], memory = new ArrayBuffer(0) } = inflated ?? {}
      const indexes = new Map<number, number>()
      for (let i = 0; i < batches.length; i += 2) indexes.set(run.at + batches[i]!, i)
      run.heldBytes = memory.byteLength
      run.result = { region: new Region(keepInThread(Buffer.from(memory))), batches, indexes }
    }
  }

  dropInflated(): void {
    const held = this.inflatedBytes > 0
    this.#runs = []
    this.#plannedTo = this.bytes.length
    if (held) this.reader = this.reader.resumeOn(this.bytes)
  }

  /** Moves to a copy of its bytes. */
  detach(): void {
    // Batches already read are copied too: their markers say which aborted transactions have ended.
    this.bytes = keepInThread(Buffer.from(this.bytes))
    this.frame = { chunks: [], size: this.bytes.length }
    this.reader = this.reader.resumeOn(this.bytes, true)
  }

  readonly #inflatedAhead = (at: number): Span | 'later' | undefined => {
    if (at >= this.#plannedTo) return 'later'
    const run = this.#runs.find(({ end }) => at < end)
    if (!run?.result) return run && 'later'
    const { region, batches, indexes } = run.result
    const index = indexes.get(at)
    return index === undefined
      ? undefined
      : { region, start: index === 0 ? 0 : batches[index - 1]!, end: batches[index + 1]! }
  }

  #unreadRuns(): Run[] {
    const runs = this.#runs
    while (runs[0] && runs[0].end <= this.reader.bytesRead) runs.shift()
    return runs
  }
}
