import {
  Consumer,
  type ConsumerOptions,
  type ConsumerRecord,
  type Gap,
  type OdradekError,
  type RunOptions,
} from 'odradek'
import { encodeBatch } from 'odradek/protocol'
import { type Call, startCluster, type TestCluster, type TestClusterOptions } from 'odradek/testing'
import { test as base } from 'vitest'
import { deferred } from '../../src/async.ts'
import { waitFor } from '../support/index.ts'

export const KiB = 1024
export const MiB = 1024 * KiB

export const range = (from: number, to: number) => Array.from({ length: to - from }, (_, index) => from + index)

/** Records whose values begin with their numbers. */
export function numbered(from: number, to: number, { partition = 0, bytes = 0 } = {}) {
  return range(from, to).map((n) => ({ partition, value: String(n).padEnd(bytes) }))
}

export function batchOf(from: number, to: number, input = {}): Buffer {
  return encodeBatch({
    records: range(from, to).map((n) => ({ value: Buffer.from(String(n)), timestamp: 0 })),
    ...input,
  })
}

type Options = Omit<ConsumerOptions, 'brokers'>
type Handler = (record: ConsumerRecord) => unknown

/** A consumer, and all that it has delivered and reported. */
export class Reading {
  readonly consumer: Consumer
  readonly records: ConsumerRecord[] = []
  readonly warnings: OdradekError[] = []
  readonly gaps: Gap[] = []
  #outcome: { error?: OdradekError } | undefined

  constructor(brokers: string, options: Options) {
    this.consumer = new Consumer({ brokers, logger: { warn() {}, error() {} }, ...options })
    this.consumer.on('warning', (warning) => this.warnings.push(warning))
    this.consumer.on('gap', (gap) => this.gaps.push(gap))
  }

  /** Reads in a loop, or through `run` if given its options. */
  start(handle?: Handler, run?: Pick<RunOptions, 'concurrency' | 'ordering'>): this {
    const eachRecord = (record: ConsumerRecord) => {
      this.records.push(record)
      return handle?.(record)
    }
    const loop = async () => {
      for await (const record of this.consumer) await eachRecord(record)
    }
    ;(run ? this.consumer.run({ ...run, eachRecord }) : loop()).then(
      () => (this.#outcome = {}),
      (error) => (this.#outcome = { error }),
    )
    return this
  }

  numbers(partition?: number, topic?: string): number[] {
    return this.#of(partition, topic).map(({ value }) => Number.parseInt(String(value?.subarray(0, 12))))
  }

  offsets(partition?: number, topic?: string): number[] {
    return this.#of(partition, topic).map(({ offset }) => Number(offset))
  }

  /** Rejects at once if the read fails. */
  until<T>(condition: () => T | Promise<T>) {
    return waitFor(
      () => {
        if (this.#outcome?.error) throw this.#outcome.error
        return condition()
      },
      () => `${String(condition)}. ${this.#state()}`,
    )
  }

  async received(count: number): Promise<this> {
    await this.until(() => this.records.length >= count)
    return this
  }

  /** Waits for so many more fetch responses. */
  async fetches(count: number): Promise<void> {
    const target = this.consumer.stats().fetches + count
    await this.until(() => this.consumer.stats().fetches >= target)
  }

  async finished(): Promise<this> {
    await this.until(() => this.#outcome)
    return this
  }

  async failure(): Promise<OdradekError> {
    const { error } = await waitFor(
      () => this.#outcome,
      () => `the read to fail. ${this.#state()}`,
    )
    if (!error) throw new Error('The read ended without an error')
    return error
  }

  #of(partition?: number, topic?: string): ConsumerRecord[] {
    return this.records.filter(
      (each) => each.partition === (partition ?? each.partition) && each.topic === (topic ?? each.topic),
    )
  }

  #state(): string {
    const { consumer, warnings } = this
    return JSON.stringify({
      ...consumer.health(),
      ...consumer.stats(),
      warnings: warnings.map(({ message }) => message),
    })
  }
}

/** What one test has started. Unlike `onTestFinished`, it suits concurrent tests. */
class Scope {
  readonly #gates: (() => void)[] = []
  readonly #endings: (() => unknown)[] = []

  /** With the topic 't'. */
  async cluster({
    partitions = 1,
    ...options
  }: TestClusterOptions & { partitions?: number } = {}): Promise<TestCluster> {
    const cluster = await startCluster(options)
    this.defer(() => cluster.close())
    cluster.createTopic('t', { partitions })
    return cluster
  }

  /** Of the topic 't', unless told otherwise. Short waits keep tests quick. */
  open({ brokers }: { brokers: string }, options: Options = {}): Reading {
    const reading = new Reading(brokers, {
      ...(!options.partitions && { topics: ['t'] }),
      heartbeatIntervalMs: 100,
      ...options,
      fetch: { maxWaitMs: 50, ...options.fetch },
    })
    this.defer(() => reading.consumer.close())
    return reading
  }

  read(target: { brokers: string }, options?: Options, ...how: Parameters<Reading['start']>): Reading {
    return this.open(target, options).start(...how)
  }

  /** Opens at the end of the test at the latest. */
  gate(): { passed: Promise<void>; open(): void } {
    const { promise, resolve } = deferred()
    this.#gates.push(resolve)
    return { passed: promise, open: resolve }
  }

  defer(ending: () => unknown): void {
    this.#endings.push(ending)
  }

  async end(): Promise<void> {
    for (const open of this.#gates) open()
    for (const ending of this.#endings.toReversed()) await ending()
  }
}

export const test = base.extend<{ scope: Scope }>({
  // oxlint-disable-next-line no-empty-pattern -- the runner reads what a fixture needs from this pattern
  scope: async ({}, use) => {
    const scope = new Scope()
    await use(scope)
    await scope.end()
  },
})

/** Every Fetch request from now on. */
export function recordFetches(cluster: TestCluster): Call<'Fetch'>[] {
  const calls: Call<'Fetch'>[] = []
  cluster.intercept('Fetch', (call) => void calls.push(call))
  return calls
}

type PartitionData = Awaited<ReturnType<Call<'Fetch'>['next']>>['responses'][number]['partitions'][number]

/** Changes each partition of the broker's Fetch responses. */
export function alterFetches(
  cluster: TestCluster,
  alter: (data: PartitionData, call: Call<'Fetch'>) => void,
): () => void {
  return cluster.intercept('Fetch', async (call) => {
    const response = await call.next()
    for (const { partitions } of response.responses) for (const data of partitions) alter(data, call)
    return response
  })
}

/** Makes the brokers grant no fetch sessions, as those with a full cache do. */
export function refuseSessions(cluster: TestCluster): void {
  cluster.intercept('Fetch', (call) => void Object.assign(call.request, { sessionEpoch: -1 }))
}

export const committedOf = (cluster: TestCluster, groupId = 'g') =>
  cluster.committed(groupId).map(({ offset }) => Number(offset))
