// Checks how any Kafka-compatible broker treats a consumer. Apache Kafka's behaviour is the standard.
import { randomBytes } from 'node:crypto'
import { messageOf } from '../../../src/errors.ts'
import { versionsOf } from '../../protocol/arbitraries.ts'
import type { Result } from '../report.ts'
import { adminChecks } from './admin-checks.ts'
import { type Check, type Context, expectCode } from './check.ts'
import { classicChecks } from './classic-checks.ts'
import { Client, type ClientOptions, Skip } from './client.ts'
import { clusterChecks } from './cluster-checks.ts'
import { heartbeatChecks } from './heartbeat-checks.ts'
import { logChecks } from './log-checks.ts'
import { awaitTopic, deleteTopic, fillTopic, requestTopic } from './topic.ts'

// Most of the time is spent waiting for the broker's initial rebalance delay.
const CONCURRENCY = 24

const checks = [...clusterChecks, ...logChecks, ...classicChecks, ...heartbeatChecks, ...adminChecks]

async function runCheck({ api, behaviour, unoffered, run }: Check, context: Context): Promise<Result> {
  const { client, version } = context
  const subject = { api: api.name, version, behaviour }
  try {
    if (!unoffered) client.require(api, version)
    await run(context)
    return { ...subject, outcome: 'pass' }
  } catch (error) {
    return { ...subject, outcome: error instanceof Skip ? 'skip' : 'FAIL', detail: messageOf(error) }
  } finally {
    await client.close()
  }
}

async function runChecks(client: Client, topic: Context['topic']): Promise<Result[]> {
  const jobs = checks.flatMap((check) =>
    versionsOf(check.api)
      .filter((version) => version >= (check.since ?? 0))
      .map((version) => ({ check, version })),
  )
  const queue = jobs.entries()
  const results: Result[] = []
  const work = async () => {
    for (const [index, { check, version }] of queue) {
      results[index] = await runCheck(check, { client: client.fork(), topic, version, name: `${topic.name}-${index}` })
    }
  }
  await Promise.all(Array.from({ length: CONCURRENCY }, work))
  return results
}

/** Rejects if the broker cannot be reached, or the topic for the checks cannot be set up. */
export async function checkBroker(brokers: string, options: ClientOptions = {}): Promise<Result[]> {
  const client = await Client.bootstrap(brokers, options)
  const name = `odradek-conformance-${randomBytes(6).toString('hex')}`
  try {
    expectCode((await requestTopic(client, name)).errorCode)
    const topic = await awaitTopic(client, name)
    await fillTopic(client, topic)
    return await runChecks(client, topic)
  } catch (error) {
    throw new Error(`Could not set up topic ${name}: ${messageOf(error)}`, { cause: error })
  } finally {
    // A broker that cannot delete fails the DeleteTopics check, or has it skipped.
    await deleteTopic(client, name).catch(() => {})
    await client.close()
  }
}
