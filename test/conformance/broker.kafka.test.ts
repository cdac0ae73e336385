import { expect, onTestFinished, test } from 'vitest'
import { describeJvm, describeKafka } from '../support/index.ts'
import { startKafka } from '../support/kafka/index.ts'
import { checkBroker } from './broker/index.ts'
import { failures, type Result } from './report.ts'

const passed = (results: Result[]) => results.filter(({ outcome }) => outcome === 'pass').length

describeKafka('conformance', (kafka) => {
  test('holds on the shared broker', async () => {
    const results = await checkBroker(kafka.brokers)
    expect(failures(results)).toEqual([])
    expect(passed(results)).toBeGreaterThan(100)
  }, 180_000)
})

describeJvm('conformance', () => {
  test('holds on Kafka 3.9', async () => {
    const kafka = await startKafka({ version: '3.9.1' })
    onTestFinished(() => kafka.stop())
    const results = await checkBroker(kafka.brokers)
    expect(failures(results)).toEqual([])
    expect(passed(results)).toBeGreaterThan(250)
  }, 240_000)
})
