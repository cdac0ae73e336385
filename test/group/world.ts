// Members, a network and a model coordinator under virtual time. The listener's contract and the rule of
// one owner are checked at every step.
import assert from 'node:assert/strict'
import { builtInAssignors } from '../../src/group/assignors/index.ts'
import type { Machine } from '../../src/group/machine.ts'
import type { Answer, Effect, Event, MemberOptions, Request } from '../../src/group/types.ts'
import { partitionKey } from '../../src/partitions.ts'
import { ClassicModel, HeartbeatModel, type ModelCoordinator } from './coordinators.ts'
import { createMachine, disconnect, Topics } from './harness.ts'

export const kinds = {
  eager: { protocol: 'classic', assignors: [builtInAssignors.range] },
  cooperative: { protocol: 'classic' },
  consumer: { protocol: 'consumer' },
  share: { protocol: 'share' },
} satisfies Record<string, Partial<MemberOptions>>

export class World {
  readonly topics = new Topics().set('a', 6).set('b', 3)
  readonly coordinator: ModelCoordinator
  readonly members: Actor[] = []
  readonly options: Partial<MemberOptions>
  readonly random: () => number
  now = 0
  #agenda: { at: number; action: () => void }[] = []

  constructor(kind: string, random = () => 0.5) {
    this.options = kinds[kind]
    this.random = random
    const { protocol } = this.options
    this.coordinator =
      protocol === 'classic' ? new ClassicModel(this.topics) : new HeartbeatModel(this.topics, protocol === 'consumer')
  }

  join(...topics: string[]) {
    const member = new Actor(this, `member${this.members.length}`)
    this.members.push(member)
    member.step({ type: 'subscribe', topics })
    return member
  }

  after(ms: number, action: () => void) {
    this.#agenda.push({ at: this.now + ms, action })
  }

  run(ms: number) {
    const end = this.now + ms
    for (let steps = 0; this.now < end; steps++) {
      assert(steps < 1000 + ms, 'a machine spins')
      const due = [...this.#agenda.map(({ at }) => at), ...this.members.map(({ machine }) => machine.deadline())]
      this.now = Math.max(this.now, Math.min(end, this.now + 100, ...due))
      for (const member of this.members) if (member.machine.deadline() <= this.now) member.step({ type: 'tick' })
      this.coordinator.expire(this.now)
      const ready = this.#agenda.filter(({ at }) => at <= this.now)
      this.#agenda = this.#agenda.filter(({ at }) => at > this.now)
      for (const { action } of ready) action()
    }
  }

  /** Every partition held by anyone, with repeats. */
  held() {
    return this.members.flatMap((member) => [...member.held]).sort()
  }
}

export class Actor {
  readonly machine: Machine
  readonly held = new Set<string>()
  readonly calls: string[] = []
  requests = 0
  listenerMs = 10
  /** The chance that a request, or its answer, is lost. */
  loss = 0
  readonly #world: World
  #calling = false

  constructor(world: World, id: string) {
    this.#world = world
    this.machine = createMachine(world.options, world.topics, world.random, id)
  }

  step(event: Event) {
    if (event.type === 'leave') this.held.clear()
    for (const effect of this.machine.step(event, this.#world.now)) this.#carryOut(effect)
  }

  #carryOut(effect: Effect) {
    if (effect.type === 'fatal') throw effect.error
    if (effect.type === 'fenced') {
      this.calls.push('fenced')
      this.held.clear()
    }
    if ('request' in effect) this.#send(effect.request)
    if ('partitions' in effect) this.#call(effect.type, effect.partitions.map(partitionKey))
  }

  #call(type: string, keys: string[]) {
    assert(!this.#calling, `${type} overlaps another call`)
    assert(type === 'assign' || keys.length > 0, `${type} of nothing`)
    this.#calling = true
    this.calls.push([type, ...keys].join(' '))
    for (const key of keys) {
      assert.equal(this.held.has(key), type === 'revoke', `${type} of ${key}`)
      if (type !== 'assign') continue
      assert(this.#world.options.protocol === 'share' || !this.#world.held().includes(key), `${key} has two owners`)
      this.held.add(key)
    }
    this.#world.after(this.listenerMs, () => {
      if (type === 'revoke') for (const key of keys) this.held.delete(key)
      this.#calling = false
      this.step({ type: 'listenerDone' })
    })
  }

  #send(request: Request) {
    this.requests++
    const world = this.#world
    const answer = (given: Answer) => this.step({ type: 'answer', request, answer: given })
    const carry = (deliver: () => void) => {
      const lost = world.random() < this.loss
      world.after(1 + world.random() * 20, lost ? () => answer({ type: 'failed', error: disconnect() }) : deliver)
    }
    carry(() => world.coordinator.handle(request, world.now, (given) => carry(() => answer(given))))
  }
}
