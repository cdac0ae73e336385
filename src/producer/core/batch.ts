import type { Deferred } from '../../async.ts'
import { messageOf, OdradekError } from '../../errors.ts'
import { compress } from '../../protocol/records/compression/compress.ts'
import { withHeaderRoom, writeBatchHeader } from '../../protocol/records/encode-batch.ts'
import { RECORDS_AT } from '../../protocol/records/layout.ts'
import * as encoder from '../../protocol/records/record-encoder.ts'
import type { BufferPool } from './buffer-pool.ts'
import type { Attempt } from './sequence.ts'
import {
  type Completion,
  type Compressors,
  NOT_IDEMPOTENT,
  type RawRecord,
  type WriteMode,
  type WrittenBatch,
} from './types.ts'

// Local constants, which V8 compiles into the caller.
const { MAX_PREFIX_BYTES, writeBody, writePrefix, writtenRecords } = encoder

/** What a record takes beside its body, in its batch and in the lists of completions. */
export const RECORD_OVERHEAD = 24

/** The records appended between one flush and the next. */
export interface Flush {
  /** Counts the transactions before theirs. */
  readonly transaction: number
  /** Their batches, and those of them that have no batch yet. */
  unsettled: number
  /** Set once somebody waits. */
  settled?: Deferred<void>
}

export interface BatchOrigin {
  readonly pool: BufferPool
  readonly mode: WriteMode
  readonly flush: Flush
  /** When its first record was appended, by `performance.now()`. */
  readonly openedAt: number
}

/** Records of one partition, encoded as they will be sent, and who waits for each. */
export class Batch {
  readonly origin: BatchOrigin
  #bytes: Buffer
  #end = RECORDS_AT
  #bodyBytes = 0
  #baseTimestamp = 0
  #maxTimestamp = 0
  readonly #completions: Completion[] = []
  readonly #tokens: unknown[] = []
  #compressing: Promise<void> | undefined
  #compressed: Buffer | OdradekError | undefined
  #sent: { attempt: Attempt<Batch>; bytes: Buffer } | undefined
  #sends = 0

  constructor(origin: BatchOrigin, expectedBytes: number) {
    this.origin = origin
    this.#bytes = origin.pool.take(expectedBytes)
  }

  get count(): number {
    return this.#tokens.length
  }

  /** Before compression. */
  get size(): number {
    return this.#end
  }

  /** Its share of `maxBufferedBytes`. */
  get bufferedBytes(): number {
    return this.#bodyBytes + this.count * RECORD_OVERHEAD
  }

  /** Why it cannot be sent, once `compress` has finished. */
  get failure(): OdradekError | undefined {
    return this.#compressed instanceof OdradekError ? this.#compressed : undefined
  }

  fits(bodyBytes: number, maxBytes: number): boolean {
    return this.#end + MAX_PREFIX_BYTES + bodyBytes <= maxBytes
  }

  append(
    record: RawRecord,
    keyLength: number,
    valueLength: number,
    bodyBytes: number,
    timestamp: number,
    completion: Completion,
    token: unknown,
  ): void {
    const at = this.#begin(bodyBytes, timestamp, completion, token)
    this.#end = writeBody(this.#bytes, at, record, keyLength, valueLength)
  }

  /** Resolves when it can be sent or has a `failure`. Nothing may be appended from then on. */
  compress(codecs: Compressors | undefined): Promise<void> | undefined {
    const { compression } = this.origin.mode
    if (compression === 'none') return undefined
    const records = this.#bytes.subarray(RECORDS_AT, this.#end)
    const work = async (): Promise<void> => {
      try {
        const custom = codecs?.[compression]
        this.#compressed = withHeaderRoom(custom ? [custom(records)] : await compress(compression, records))
      } catch (cause) {
        const message = `Compressing with ${compression} failed: ${messageOf(cause)}`
        this.#compressed = cause instanceof OdradekError ? cause : new OdradekError('HOOK_FAILED', message, { cause })
      }
    }
    return (this.#compressing ??= work())
  }

  /** The bytes to send. Those given for an earlier attempt stay as they are, since a socket may still hold them. */
  encode(attempt: Attempt<Batch>, transactional: boolean): Buffer {
    const { identity, sequence } = attempt
    const sent = this.#sent
    this.#sends++
    if (sent?.attempt.identity === identity && sent.attempt.sequence === sequence) return sent.bytes
    const unsent = (this.#compressed as Buffer | undefined) ?? this.#bytes.subarray(0, this.#end)
    const bytes = sent ? Buffer.from(sent.bytes) : unsent
    writeBatchHeader(bytes, {
      compression: this.origin.mode.compression,
      transactional,
      producerId: identity.producerId,
      producerEpoch: identity.epoch,
      baseSequence: identity === NOT_IDEMPOTENT ? -1 : sequence,
      count: this.count,
      lastOffsetDelta: this.count - 1,
      baseTimestamp: this.#baseTimestamp,
      maxTimestamp: this.#maxTimestamp,
    })
    this.#sent = { attempt, bytes }
    return bytes
  }

  /** Copies its records, in order, into batches within these limits. Those at the `excluded` indexes get one each. */
  divide(
    maxBytes: number,
    maxCount: number,
    excluded: { has(index: number): boolean },
  ): { kept: Batch[]; excluded: Map<number, Batch> } {
    const parts = { kept: [] as Batch[], excluded: new Map<number, Batch>() }
    let index = 0
    for (const { timestampDelta, body } of writtenRecords(this.#bytes.subarray(RECORDS_AT, this.#end))) {
      let part = parts.kept.at(-1)
      if (excluded.has(index)) parts.excluded.set(index, (part = new Batch(this.origin, 1)))
      else if (!part?.fits(body.length, maxBytes) || part.count === maxCount) {
        parts.kept.push((part = new Batch(this.origin, 1)))
      }
      const timestamp = this.#baseTimestamp + timestampDelta
      const at = part.#begin(body.length, timestamp, this.#completions[index]!, this.#tokens[index++])
      part.#end = at + body.copy(part.#bytes, at)
    }
    return parts
  }

  written(where: WrittenBatch): void {
    // After one attempt and its answer, no socket has any of it left to write.
    if (this.#sends === 1) this.origin.pool.give(this.#bytes)
    const completions = this.#completions
    const tokens = this.#tokens
    for (let index = 0; index < tokens.length; index++) completions[index]!.written(tokens[index], where, index)
  }

  failed(error: OdradekError): void {
    for (const [index, completion] of this.#completions.entries()) completion.failed(this.#tokens[index], error)
  }

  /** Writes a record up to its body, and gives where that goes. */
  #begin(bodyBytes: number, timestamp: number, completion: Completion, token: unknown): number {
    const needed = this.#end + MAX_PREFIX_BYTES + bodyBytes
    if (needed > this.#bytes.length) this.#grow(needed)
    const index = this.#tokens.length
    if (index === 0) this.#baseTimestamp = timestamp
    if (timestamp > this.#maxTimestamp) this.#maxTimestamp = timestamp
    // V8 leaves `push` as a call here.
    this.#completions[index] = completion
    this.#tokens[index] = token
    this.#bodyBytes += bodyBytes
    return writePrefix(this.#bytes, this.#end, timestamp - this.#baseTimestamp, index, bodyBytes)
  }

  #grow(needed: number): void {
    const { pool } = this.origin
    const larger = pool.take(needed)
    this.#bytes.copy(larger, 0, 0, this.#end)
    pool.give(this.#bytes)
    this.#bytes = larger
  }
}
