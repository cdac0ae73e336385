import { setMaxListeners } from 'node:events'
import { abortable, closedError, deferred, sleep, within } from '../async.ts'
import { OdradekError } from '../errors.ts'
import type { Channel } from './channel.ts'
import { missingSasl } from './sasl/authenticate.ts'
import { CONNECT_TIMEOUT_MS, type Settings } from './settings.ts'

const STAGGER_MS = 100
/** With the channel's backoff, these take under a second. */
const QUICK_ATTEMPTS = 5

export interface FirstContact<T> {
  settings: Settings
  signal: AbortSignal
  seeds(): Promise<Channel[]>
  ask(seed: Channel): Promise<T>
}

/** Tries all seeds side by side, each a little after the one before, and gives the first answer. */
export async function firstContact<T>(contact: FirstContact<T>): Promise<{ seed: Channel; answer: T }> {
  const { settings, signal } = contact
  const { connectTimeoutMs } = settings
  // A refused connection is most often a wrong port. Whoever asks for extra time expects brokers that are starting.
  const patient = connectTimeoutMs > CONNECT_TIMEOUT_MS
  const outcome = deferred<{ seed: Channel; answer: T }>()
  const ended = new AbortController()
  const causes = new Map<Channel, OdradekError>()
  let seeds: Channel[] = []
  let winner: Channel | undefined

  async function trySeed(seed: Channel, index: number): Promise<void> {
    if (index > 0) await sleep(index * Math.min(STAGGER_MS, connectTimeoutMs / 2 / seeds.length), ended.signal)
    for (let attempt = 1; !ended.signal.aborted; attempt++) {
      try {
        const answer = await contact.ask(seed)
        winner ??= seed
        return outcome.resolve({ seed, answer })
      } catch (error) {
        // Credentials are the same for every seed, and a token function that fails this early is set up wrongly.
        if (!(error instanceof OdradekError) || error.code === 'AUTHENTICATION_FAILED' || !error.retriable) throw error
        if (ended.signal.aborted) return
        causes.set(seed, error)
        if (error.code === 'NOT_KAFKA') return
        if (error.code === 'CONNECTION_FAILED' && !settings.sasl && seed.reached) {
          const diagnosis = await missingSasl(seed, seed.address).catch(() => undefined)
          if (diagnosis) throw diagnosis
        }
        if (attempt >= QUICK_ATTEMPTS && (!patient || error.code === 'TLS_FAILED')) return
        await sleep(STAGGER_MS, ended.signal)
      }
    }
  }

  function failure(timedOut: boolean): OdradekError {
    const [cause] = causes.values()
    const errors = seeds.map((seed) => causes.get(seed))
    const agreed = errors.every((error) => error?.code === cause?.code) ? cause?.code : undefined
    const reasons = seeds.map((seed) => causes.get(seed)?.message ?? seed.holdup ?? `${seed.address} did not answer`)
    if (seeds.length === 0) reasons.push('The function in the option "brokers" did not return')
    const details = { cause, broker: seeds.length === 1 ? seeds[0]?.address : undefined }
    if (agreed === 'NOT_KAFKA' || agreed === 'TLS_FAILED') return new OdradekError(agreed, reasons.join('; '), details)
    const advice = timedOut
      ? ''
      : `. To wait for brokers that are starting, set "connectTimeoutMs" above ${CONNECT_TIMEOUT_MS}`
    const summary = `No broker could be reached${timedOut ? ` within ${connectTimeoutMs} ms` : ''}`
    return new OdradekError('BROKERS_UNREACHABLE', `${summary}. ${reasons.join('; ')}${advice}`, details)
  }

  async function tryAll(): Promise<void> {
    seeds = await contact.seeds()
    await Promise.all(seeds.map(trySeed))
    if (!winner) throw failure(false)
  }

  if (signal.aborted) throw closedError()
  setMaxListeners(0, ended.signal)
  tryAll().catch(outcome.reject)
  try {
    return await within(connectTimeoutMs, abortable(outcome.promise, signal), () => failure(true))
  } finally {
    ended.abort()
    outcome.reject(closedError())
    for (const seed of seeds) if (seed !== winner) seed.reset()
  }
}
