// Every version of every API, with requests that no client would send.
import { inspect } from 'node:util'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { type AnyApi, KafkaCode } from '../../src/protocol/index.ts'
import { services } from '../../src/testing/apis/index.ts'
import { valueOf, versionsOf } from '../protocol/arbitraries.ts'
import { clusterForTest, connect } from './wire.ts'

/** Keeps brokers from waiting or staying silent. */
const PROMPT = { maxWaitMs: 0, acks: 1, sessionTimeoutMs: 10, rebalanceTimeoutMs: 10 }

test.each(Object.values(services).map(({ api }): AnyApi => api))(
  '$name always answers, and can be failed',
  async (api) => {
    const cluster = await clusterForTest({ listen: false })
    const connection = await connect(cluster)
    async function answers() {
      const responses = []
      for (const version of versionsOf(api)) {
        for (const request of fc.sample(valueOf(api.request, version), { seed: version, numRuns: 12 })) {
          responses.push(await connection.send(api, { ...(request as object), ...PROMPT }, { version }))
        }
      }
      return inspect(responses, { depth: null, maxArrayLength: null })
    }
    const injected = new RegExp(`rrorCode: ${KafkaCode.GROUP_AUTHORIZATION_FAILED}\\b`)
    expect(await answers()).not.toMatch(injected)
    cluster.intercept('*', (call) => call.fail('GROUP_AUTHORIZATION_FAILED'))
    expect(await answers()).toMatch(injected)
  },
)
