import { messageOf, type OdradekError, quote } from '../../errors.ts'
import type { Completion, ProducerCore } from '../../producer/core/index.ts'
import type { Session } from '../connection/session.ts'
import type { Progress } from '../terminal/progress.ts'
import { BadLine, Lines, withoutMark } from './lines.ts'
import type { Parser, TopicRecord } from './records.ts'

/** Kafka's default for `max.message.bytes`, less a little. */
const DEFAULT_MAX_BYTES = 1_000_000
/** More than a batch and a record add to a line. */
const FRAMING_BYTES = 200

/** What a topic takes. Knowing it, a line can be refused before any that follows it is sent. */
export interface TopicRules {
  partitions: number
  maxBytes: number
  needsKeys: boolean
}

export async function rulesOf({ admin }: Session, topic: string): Promise<TopicRules> {
  const [[description], config] = await Promise.all([
    admin.describeTopics([topic]),
    // Reading it takes an ACL of its own, and the broker enforces it anyway.
    admin.describeConfig({ topic }).catch(() => []),
  ])
  const setting = (wanted: string): string | undefined => config.find(({ name }) => name === wanted)?.value ?? undefined
  return {
    partitions: description?.partitions.length ?? 0,
    maxBytes: Number(setting('max.message.bytes') ?? DEFAULT_MAX_BYTES),
    needsKeys: setting('cleanup.policy')?.includes('compact') ?? false,
  }
}

/**
 * Sends lines in their order, many at a time. It appends to the producer's core, with each line's number as its token,
 * since a result for every record would take a third of the time.
 */
export class LineWriter {
  /** Aborts when a send has failed. */
  readonly failed: AbortSignal
  /** Lines that were sent, or held nothing. */
  lines = 0
  readonly #core: ProducerCore
  readonly #parse: Parser
  readonly #rules: TopicRules
  readonly #progress: Progress
  readonly #failure = new AbortController()
  #firstFailure: { line: number; error: OdradekError } | undefined

  readonly #completion: Completion<number> = {
    written: () => {},
    failed: (line, error) => {
      // Partitions answer in any order, so an earlier line may fail later.
      if (line < (this.#firstFailure?.line ?? Infinity)) this.#firstFailure = { line, error }
      this.#failure.abort()
    },
  }

  constructor(core: ProducerCore, parse: Parser, rules: TopicRules, progress: Progress) {
    this.failed = this.#failure.signal
    this.#core = core
    this.#parse = parse
    this.#rules = rules
    this.#progress = progress
  }

  /** Throws `BadLine` for line `lines + 1`, with those before it sent. */
  async write(block: Buffer): Promise<void> {
    const lines = new Lines(block)
    for (let at = 0; at < block.length && !this.#firstFailure; ) {
      at = this.#sendLines(lines, at, block.length)
      if (at >= block.length) break
      const end = lines.endOf(at)
      await this.#sendAlone(lines.at(at, end))
      at = end + 1
    }
    await this.#core.room()
  }

  /** Waits for every line so far, and throws if one has failed. */
  async settle(): Promise<void> {
    await this.#core.flush()
    if (!this.#firstFailure) return
    const { line, error } = this.#firstFailure
    const state = 'The lines before it were written, and some after it may have been'
    throw new Error(`Cannot write line ${line}: ${messageOf(error)}. ${state}`, { cause: error })
  }

  /** Gives where it stopped: at the end, or at a line that may be too large. */
  #sendLines(lines: Lines, from: number, to: number): number {
    const [now, longest] = [Date.now(), this.#rules.maxBytes - FRAMING_BYTES]
    let at = from
    while (at < to) {
      const end = lines.endOf(at)
      if (end - at > longest) break
      this.#send(lines.at(at, end), now)
      this.lines++
      at = end + 1
    }
    return at
  }

  /** It may fit once it is decoded or compressed, which only the broker can tell. */
  async #sendAlone(line: Buffer): Promise<void> {
    await this.settle()
    this.#send(line, Date.now())
    await this.#core.flush()
    const error = this.#firstFailure?.error
    if (error?.code === 'RECORD_TOO_LARGE') {
      this.#firstFailure = undefined
      throw new BadLine(messageOf(error))
    }
    this.lines++
  }

  #send(line: Buffer, now: number): void {
    const record = this.#parse(this.lines === 0 ? withoutMark(line) : line)
    if (!record) return
    this.#check(record)
    this.#core.append(record, this.#completion, this.lines + 1, undefined, now)
    this.#progress.add(1, line.length)
  }

  #check({ topic, key, partition = 0 }: TopicRecord): void {
    const { partitions, needsKeys } = this.#rules
    if (partition >= partitions) {
      throw new BadLine(`topic ${quote(topic)} has no partition ${partition}. To let the keys decide, add -p any`)
    }
    if (key === null && needsKeys) throw new BadLine(`it has no key, and topic ${quote(topic)} is compacted`)
  }
}
