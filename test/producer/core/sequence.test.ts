import { expect, test } from 'vitest'
import { type Answer, type Attempt, type Effect, PartitionSequence } from '../../../src/producer/core/sequence.ts'
import type { Identity } from '../../../src/producer/core/types.ts'
import { numbers, randomFrom } from '../numbers.ts'

interface Batch {
  count: number
  records: number[]
}

/** One partition on a broker, by Kafka's rules for idempotent producers. */
class Partition {
  log: number[] = []
  truncated: number[] = []
  #epoch = -1
  #recent: { first: number; last: number }[] = []

  write({ batch, identity, sequence }: Attempt<Batch>): Answer {
    if (identity.epoch < this.#epoch) return { type: 'outOfSequence' }
    const range = { first: sequence, last: (sequence + batch.count - 1) % 2 ** 31 }
    if (identity.epoch === this.#epoch) {
      if (this.#recent.some(({ first, last }) => first === range.first && last === range.last))
        return { type: 'written' }
      if (sequence !== (this.#recent.at(-1)!.last + 1) % 2 ** 31) return { type: 'outOfSequence' }
    } else if (this.#epoch >= 0 && sequence !== 0) return { type: 'outOfSequence' }
    else this.#recent = []
    this.#epoch = identity.epoch
    this.#recent = [...this.#recent.slice(-4), range]
    this.log.push(...batch.records)
    return { type: 'written' }
  }

  /** As an unclean election does, to the last batch. */
  truncate() {
    if (this.#recent.length < 2) return
    const { first, last } = this.#recent.pop()!
    this.truncated.push(...this.log.splice(first - last - 1))
  }

  /** A snapshot holds only the last batch. */
  restart() {
    this.#recent = this.#recent.slice(-1)
  }
}

function run(seed: number) {
  const random = randomFrom(seed)
  const pick = (count: number) => Math.floor(random() * count)
  const sequence = new PartitionSequence<Batch>()
  const partition = new Partition()
  const outcomes = new Map<number, string>()
  const tooLarge = new Set<number>()
  /** Attempts on their way out, on the connection, and answered but not yet heard of. */
  const started: Attempt<Batch>[] = []
  const onWire: Attempt<Batch>[] = []
  const answers: [Attempt<Batch>, Answer][] = []
  /** Requests of lost connections, which the broker may still read. */
  const strays: Attempt<Batch>[] = []
  const seen = new Set<string>()
  let identity: Identity = { producerId: 1n, epoch: 0 }
  let total = 0
  let now = 0

  function apply(effects: Effect<Batch>[]) {
    for (const effect of effects) {
      seen.add(effect.type === 'written' && effect.implied ? 'implied' : effect.type)
      if (effect.type === 'sequenceLost') continue
      const { records } = effect.batch
      if (effect.type === 'refused') {
        const halves = [records.slice(0, records.length >> 1), records.slice(records.length >> 1)]
        const splits = records.length > 1 && random() < 0.8
        sequence.replace(splits ? halves.map((records) => ({ count: records.length, records })) : [])
        if (splits) continue
      }
      const outcome =
        effect.type === 'written' ? 'written' : effect.type === 'failed' && effect.doubt ? 'unknown' : 'failed'
      for (const record of records) {
        if (outcomes.has(record)) throw new Error(`Record ${record} was settled twice`)
        outcomes.set(record, outcome)
      }
    }
  }
  const serve = (attempt: Attempt<Batch>): Answer =>
    attempt.batch.records.some((record) => tooLarge.has(record))
      ? { type: 'refused', doubt: false }
      : partition.write(attempt)
  const hear = ([attempt, answer]: [Attempt<Batch>, Answer]) => apply(sequence.answer(attempt, answer, now))
  const lost: Answer = { type: 'retry', doubt: true }

  function send() {
    if (!sequence.next(now)) return
    if (!sequence.identity && sequence.retired === identity) identity = { ...identity, epoch: identity.epoch + 1 }
    started.push(sequence.start(identity, now))
  }
  function leave() {
    const attempt = started.shift()
    if (attempt && sequence.leave(attempt)) onWire.push(attempt)
  }
  function answer(reply: (attempt: Attempt<Batch>) => Answer = serve) {
    const attempt = onWire.shift()
    if (attempt) answers.push([attempt, reply(attempt)])
  }
  const deliver = () => answers.length > 0 && hear(answers.shift()!)
  function append() {
    const records = numbers(1 + pick(4), total)
    total += records.length
    if (random() < 0.05) tooLarge.add(records[pick(records.length)])
    sequence.push({ count: records.length, records })
  }
  const usual = [append, send, send, send, leave, leave, leave, answer, answer, deliver, deliver, () => (now += 300)]
  const faults = [
    () => answer(() => ({ type: 'retry', doubt: false })),
    () => answer(() => lost),
    () => answer((attempt) => (serve(attempt), lost)),
    () => answer(() => ({ type: 'refused', doubt: false })),
    () => strays.length > 0 && serve(strays.splice(pick(strays.length), 1)[0]),
    () => partition.restart(),
    () => sequence.withdraw(),
    () => {
      const before = pick(total + 1)
      apply(sequence.expire(({ records }) => records[0] < before))
    },
    () => {
      const pending = [...answers.splice(0).map(([attempt]) => attempt), ...onWire, ...started.splice(0)]
      strays.push(...onWire.splice(0))
      const cause = pick(4)
      if (cause < 2) partition.restart()
      else if (cause === 2) {
        // The requests that were on their way went to the old leader.
        strays.length = 0
        partition.truncate()
      }
      for (const attempt of pending) hear([attempt, lost])
    },
  ]
  const faultRate = random() * 0.3
  for (let step = 0; step < 400; step++)
    (random() < faultRate ? faults[pick(faults.length)] : usual[pick(usual.length)])()
  for (let step = 0; step < 5000 && sequence.length > 0; step++) {
    now += 1000
    for (const action of [send, leave, answer, deliver]) action()
  }
  for (const attempt of [...onWire, ...strays]) serve(attempt)
  return { log: partition.log, truncated: partition.truncated, outcomes, total, seen }
}

test('under any faults, the log is in order and agrees with every outcome', () => {
  const all = new Set<string>()
  for (const seed of numbers(Number(process.env.SEEDS ?? 3000))) {
    const { log, truncated, outcomes, total, seen } = run(seed)
    const inLog = new Set(log)
    const problems = [
      outcomes.size !== total && 'a record has no outcome',
      log.some((record, index) => record <= log[index - 1]) && 'a record is repeated or out of order',
      [...outcomes].some(
        ([record, outcome]) => outcome === 'written' && !inLog.has(record) && !truncated.includes(record),
      ) && 'a written record is lost',
      [...outcomes].some(([record, outcome]) => outcome === 'failed' && inLog.has(record)) &&
        'a failed record is written',
    ].filter(Boolean)
    if (problems.length > 0) expect({ seed, problems }).toEqual({})
    for (const kind of [...seen, ...outcomes.values()]) all.add(kind)
  }
  expect([...all].sort()).toEqual(['failed', 'implied', 'refused', 'sequenceLost', 'unknown', 'written'])
})

const identity = { producerId: 1n, epoch: 0 }

test('sequences wrap after 2^31 - 1', () => {
  const sequence = new PartitionSequence<{ count: number }>()
  const sequences = [2 ** 31 - 2, 5, 1].map((count) => {
    sequence.push({ count })
    const attempt = sequence.start(identity, 0)
    sequence.answer(attempt, { type: 'written' }, 0)
    return attempt.sequence
  })
  expect(sequences).toEqual([0, 2 ** 31 - 2, 3])
})

test('one batch is in flight until the broker has shown lately that it knows the producer', () => {
  const sequence = new PartitionSequence<{ count: number }>()
  for (const _ of numbers(20)) sequence.push({ count: 1 })
  const round = (now: number) => {
    const attempts = []
    while (sequence.next(now)) attempts.push(sequence.start(identity, now))
    for (const attempt of attempts) sequence.answer(attempt, { type: 'written' }, now)
    return attempts.length
  }
  expect([0, 1, 60_000, 60_001].map(round)).toEqual([1, 5, 1, 5])
})
