import { expect, test } from 'vitest'
import { OdradekError } from '../../../src/errors.ts'
import {
  type Event,
  type Request,
  type Success,
  TransactionMachine,
} from '../../../src/producer/core/transaction-machine.ts'
import type { Identity } from '../../../src/producer/core/types.ts'
import { brokerError, KafkaCode } from '../../../src/protocol/index.ts'
import { numbers, randomFrom } from '../numbers.ts'

const refusal = (name: keyof typeof KafkaCode) => brokerError(KafkaCode[name], 'Request')
const lost = new OdradekError('CONNECTION_FAILED', 'Lost', { retriable: true })
const group = { groupId: 'g', generationId: 1, memberId: 'm' }

/** A transaction coordinator, with the partitions folded in. Items are numbers: of records and of offsets alike. */
class Coordinator {
  committed: number[] = []
  #protocol: 1 | 2
  #epoch = 0
  /** The epoch that may ask for the next one, beside the present (KIP-360). */
  #lastEpoch = -1
  #open: { added: Set<string>; items: Set<number> } | undefined
  #ending: boolean | undefined

  constructor(protocol: 1 | 2) {
    this.#protocol = protocol
  }

  /** A timeout, or another producer with the same id. */
  fence(byTimeout: boolean) {
    if (byTimeout && !this.#open) return
    this.#lastEpoch = byTimeout && this.#protocol === 2 ? this.#epoch : -1
    this.#epoch++
    this.#open = this.#ending = undefined
  }

  write({ epoch }: Identity, target: string, item: number): Success | OdradekError {
    if (epoch !== this.#epoch) return refusal('INVALID_PRODUCER_EPOCH')
    if (this.#protocol === 2) this.#add([target])
    if (!this.#open?.added.has(target)) throw new Error(`${target} was written before it was added`)
    this.#open.items.add(item)
    return {}
  }

  serve(request: Request, stray = false): Success | OdradekError {
    if (request.type === 'init') return this.#init(request.expected)
    const { epoch } = request.identity
    const isRepeat = this.#protocol === 2 && epoch === this.#lastEpoch && !this.#open
    if (request.type === 'end' && isRepeat) {
      return request.commit === (this.#ending ?? false) ? this.#identity() : refusal('INVALID_TXN_STATE')
    }
    if (epoch !== this.#epoch) return refusal('PRODUCER_FENCED')
    if (request.type === 'end') return this.#end(request.commit)
    if (request.type === 'commitOffsets') {
      if (stray && this.#protocol === 1 && !this.#open?.added.has('g')) return refusal('INVALID_TXN_STATE')
      return this.write(request.identity, 'g', Number(request.offsets[0].offset))
    }
    if (this.#protocol === 2) throw new Error(`${request.type} does not belong to the second protocol`)
    this.#add(request.type === 'addGroup' ? ['g'] : request.partitions.map(({ partition }) => `${partition}`))
    return {}
  }

  #add(targets: string[]) {
    this.#open ??= { added: new Set(), items: new Set() }
    for (const target of targets) this.#open.added.add(target)
  }

  #end(commit: boolean): Success | OdradekError {
    if (!this.#open && (this.#protocol === 1 || commit))
      return this.#ending === commit ? {} : refusal('INVALID_TXN_STATE')
    if (commit) this.committed.push(...this.#open!.items)
    this.#open = undefined
    this.#ending = commit
    if (this.#protocol === 1) return {}
    this.#lastEpoch = this.#epoch++
    return this.#identity()
  }

  #init(expected: Identity | undefined): Success | OdradekError {
    if (expected && expected.epoch === this.#lastEpoch && !this.#open) return this.#identity()
    if (expected && expected.epoch !== this.#epoch) return refusal('PRODUCER_FENCED')
    this.fence(false)
    this.#lastEpoch = expected?.epoch ?? -1
    return this.#identity()
  }

  #identity(): Success {
    return { identity: { producerId: 1n, epoch: this.#epoch }, protocol: this.#protocol }
  }
}

function run(seed: number) {
  const random = randomFrom(seed)
  const exclusiveId = random() < 0.5
  const protocol = random() < 0.5 ? 1 : 2
  const machine = new TransactionMachine({ transactionalId: 'x', timeoutMs: 1000, exclusiveId })
  const coordinator = new Coordinator(protocol)
  const strays: Request[] = []
  const transactions: { items: number[]; outcome: string }[] = []
  let pending: Request | undefined
  let outcome: string | undefined
  let faultRate = random() * 0.3
  let now = 0
  let items = 0
  let disturbed = false
  let calledOld = false

  function step(event: Event) {
    if (event.type === 'answer') calledOld = (event.outcome as OdradekError).kafkaCode === 'PRODUCER_FENCED'
    for (const effect of machine.step(event, now)) {
      if (effect.type === 'send') {
        if (pending) throw new Error('Two requests are out')
        pending = effect.request
        // That would abort a successor's transaction.
        if (pending.type === 'init' && calledOld && !exclusiveId)
          throw new Error('It asked for an epoch after it was fenced')
      } else if (effect.type === 'committed') outcome ??= 'committed'
      else if (effect.type === 'failed') {
        outcome ??= effect.error.code
        step({ type: 'drained' })
      }
    }
  }
  /** Lets the world move until `done`. */
  function until(done: () => unknown) {
    for (let turn = 0; !done(); turn++) {
      if (turn > 1000) throw new Error(`Seed ${seed} hangs while ${machine.phase}`)
      now += 100
      if (random() < faultRate && strays.length > 0)
        coordinator.serve(strays.splice(Math.floor(random() * strays.length), 1)[0], true)
      if (random() < faultRate / 10) {
        disturbed = true
        coordinator.fence(exclusiveId || random() < 0.7)
      }
      if (random() < faultRate / 5) step({ type: 'abort', reason: lost })
      const request = pending
      pending = undefined
      if (request) step({ type: 'answer', outcome: reply(request) })
      else if (machine.deadline() <= now) step({ type: 'tick' })
    }
  }
  function reply(request: Request) {
    if (random() >= faultRate) return coordinator.serve(request)
    const kind = Math.floor(random() * 4)
    if (kind === 0) return refusal('CONCURRENT_TRANSACTIONS')
    if (kind === 1 && request.type === 'commitOffsets') return refusal('ILLEGAL_GENERATION')
    if (kind === 2) coordinator.serve(request)
    else if (request.type !== 'init') strays.push(request)
    return lost
  }

  for (let round = 0; round < 12 && machine.phase !== 'fenced'; round++) {
    if (round === 10) faultRate = 0
    outcome = undefined
    const mine = numbers(1 + Math.floor(random() * 3), items)
    items += mine.length
    for (const item of mine) {
      if (outcome) break
      if (item % 3 === 0) {
        step({ type: 'offsets', group, offsets: [{ topic: 'in', partition: 0, offset: BigInt(item) }] })
        continue
      }
      const partition = { topic: 't', partition: item % 2 }
      until(() => outcome || (step({ type: 'partition', partition }), machine.identityFor(partition)))
      const result = outcome ? {} : coordinator.write(machine.identityFor(partition)!, `${partition.partition}`, item)
      if (result instanceof OdradekError) {
        step({ type: 'abort', reason: result })
        until(() => outcome)
      }
    }
    if (!outcome) step({ type: 'commit' })
    until(() => outcome)
    transactions.push({ items: mine, outcome: outcome! })
    if (outcome !== 'committed') until(() => ['open', 'idle', 'fenced'].includes(machine.phase))
  }
  const committed = coordinator.committed
  return { transactions, committed, fenced: machine.phase === 'fenced', mayBeFenced: disturbed && !exclusiveId }
}

test('under any faults, a transaction is committed whole or not at all, as it was reported', () => {
  const seen = new Set<string>()
  for (const seed of numbers(Number(process.env.SEEDS ?? 3000))) {
    const { transactions, committed, fenced, mayBeFenced } = run(seed)
    const problems = transactions.flatMap(({ items, outcome }) => {
      seen.add(outcome)
      const found = committed.filter((item) => items.includes(item)).length
      const allowed =
        outcome === 'committed' ? [items.length] : outcome === 'SEND_OUTCOME_UNKNOWN' ? [0, items.length] : [0]
      return allowed.includes(found) ? [] : `${found} of ${items.length} are committed, and it was ${outcome}`
    })
    if (fenced && !mayBeFenced) problems.push('It fenced itself')
    if (!fenced && transactions.at(-1)!.outcome !== 'committed') problems.push('It did not recover')
    if (problems.length > 0) expect({ seed, problems }).toEqual({})
  }
  expect([...seen].sort()).toEqual(['FENCED', 'SEND_OUTCOME_UNKNOWN', 'TRANSACTION_ABORTED', 'committed'])
})

test.for([false, true])('under the first protocol, an abort waits for Produce requests (gap: %s)', (gap) => {
  const machine = new TransactionMachine({ transactionalId: 'x', timeoutMs: 1000, exclusiveId: false })
  const sent = (event: Event) =>
    machine.step(event, 0).flatMap((effect) => (effect.type === 'send' ? effect.request.type : []))
  sent({ type: 'start' })
  sent({ type: 'answer', outcome: { identity: { producerId: 1n, epoch: 0 }, protocol: 1 } })
  sent({ type: 'partition', partition: { topic: 't', partition: 0 } })
  expect(sent({ type: 'tick' })).toEqual(['addPartitions'])
  sent({ type: 'answer', outcome: {} })
  expect(sent({ type: 'abort', reason: lost })).toEqual([])
  expect(sent({ type: 'drained', gapIn: gap ? machine.identity : undefined })).toEqual(['end'])
  expect(sent({ type: 'answer', outcome: {} })).toEqual(gap ? ['init'] : [])
})
