// A membership machine under virtual time, with a transcript of what it asked for.
import { OdradekError } from '../../src/errors.ts'
import { ClassicMachine } from '../../src/group/classic.ts'
import { dialects } from '../../src/group/dialects.ts'
import { HeartbeatMachine } from '../../src/group/heartbeat.ts'
import type { Machine } from '../../src/group/machine.ts'
import type { Answer, Effect, Event, MemberOptions, Request, TopicView } from '../../src/group/types.ts'
import { partitionKey } from '../../src/partitions.ts'
import { brokerError, KafkaCode } from '../../src/protocol/index.ts'

export const SESSION_MS = 9000
export const HEARTBEAT_MS = 1000

export const refusal = (code: keyof typeof KafkaCode) => brokerError(KafkaCode[code], 'Test')
export const disconnect = () => new OdradekError('CONNECTION_FAILED', 'Cut', { retriable: true })

/** `parts('a-0 b-1')` */
export function parts(text: string) {
  return (text.match(/\S+/g) ?? []).map((key) => ({ topic: key.split('-')[0]!, partition: Number(key.split('-')[1]) }))
}

export class Topics implements TopicView {
  #topics = new Map()

  set(name: string, count: number, id = name.toUpperCase()) {
    const partitions = Array.from({ length: count }, (_, partition) => ({ partition }))
    this.#topics.set(name, { name, id, errorCode: 0, partitions })
    return this
  }

  delete(name: string) {
    this.#topics.delete(name)
  }

  topic(name: string) {
    return this.#topics.get(name)
  }

  topicById(id: string) {
    return [...this.#topics.values()].find((topic) => topic.id === id)
  }
}

export function createMachine(
  overrides: Partial<MemberOptions>,
  topics: TopicView,
  random: () => number,
  id = 'me',
): Machine {
  const options: MemberOptions = {
    groupId: 'g',
    protocol: 'classic',
    sessionTimeoutMs: SESSION_MS,
    heartbeatIntervalMs: HEARTBEAT_MS,
    rebalanceTimeoutMs: 60_000,
    ...overrides,
  }
  let ids = 0
  const newId = () => id + "'".repeat(ids++)
  return options.protocol === 'classic'
    ? new ClassicMachine(options, topics, random)
    : new HeartbeatMachine(options, dialects[options.protocol], newId, topics, random)
}

function describeRequest(request: Request) {
  switch (request.type) {
    case 'join': {
      const owning = request.owned.length > 0 ? ` owning ${request.owned.map(partitionKey).join(' ')}` : ''
      return `join as ${request.memberId || 'nobody'} offering ${request.assignors.map(({ name }) => name).join(',')}${owning}`
    }
    case 'groupHeartbeat': {
      const topics = request.topics ? ` topics=${request.topics.join(',')}` : ''
      const lists = request.owned?.map(({ topicId, partitions }) => `${topicId}:${partitions.join(',')}`)
      return `beat ${request.generation}${topics}${lists ? ` owned=${lists.join(' ')}` : ''}`
    }
    default:
      return request.type
  }
}

function describeEffect(effect: Effect) {
  if ('request' in effect) return describeRequest(effect.request)
  if ('partitions' in effect) return [effect.type, ...effect.partitions.map(partitionKey)].join(' ')
  return 'error' in effect ? `${effect.type} ${effect.error.code}` : effect.type
}

const UNREMARKABLE = new Set(['heartbeat', 'rebalancing', 'hangUp', 'rediscover'])

/** The test plays coordinator and listener. Each move returns the lines that it added to the transcript. */
export class Script {
  readonly topics = new Topics().set('a', 4).set('b', 4)
  readonly machine: Machine
  readonly effects: Effect[] = []
  now = 0

  constructor(options: Partial<MemberOptions> = {}) {
    this.machine = createMachine(options, this.topics, () => 0.5)
  }

  step(event: Event) {
    const effects = this.machine.step(event, this.now)
    this.effects.push(...effects)
    return effects.filter(({ type }) => !UNREMARKABLE.has(type)).map(describeEffect)
  }

  subscribe(...topics: string[]) {
    return this.step({ type: 'subscribe', topics })
  }

  /** The latest request of that type. */
  request(type: Request['type']) {
    const requests = this.effects.flatMap((effect) => ('request' in effect ? effect.request : []))
    return requests.findLast((request) => request.type === type)!
  }

  answer(type: Request['type'], answer: Answer) {
    return this.step({ type: 'answer', request: this.request(type), answer })
  }

  refuse(type: Request['type'], code: keyof typeof KafkaCode) {
    return this.answer(type, { type: 'failed', error: refusal(code) })
  }

  done() {
    return this.step({ type: 'listenerDone' })
  }

  /** Jumps to the machine's next deadline. */
  wake() {
    this.now = Math.max(this.now, this.machine.deadline())
    return this.step({ type: 'tick' })
  }
}
