import { randomBytes } from 'node:crypto'
import { describe, inject, test } from 'vitest'
import type {} from './global-setup.ts'
import { attachKafka, defaultVersion, type Kafka } from './kafka/index.ts'
import { missingJvm } from './kafka/jvm.ts'
import { missingKcat } from './kafka/kcat.ts'

export { waitFor } from './kafka/wait.ts'
export { type Spawned, spawnNode, watch } from './spawn.ts'

export function unique(prefix: string): string {
  return `${prefix}-${randomBytes(5).toString('hex')}`
}

/** A suite that needs something this machine may lack. `missing` says what: skipped loudly, or failed under CI=true. */
export function describeUnless(missing: string | undefined, name: string, body: () => void): void {
  describe(name, () => {
    if (missing === undefined) return body()
    if (process.env.CI === 'true') {
      return test('has what it needs', () => {
        throw new Error(missing)
      })
    }
    process.stderr.write(`\n*** SKIPPED "${name}": ${missing}\n`)
    test.skip(missing, () => {})
  })
}

/** A suite on the run's shared broker. Topics and groups need `unique` names. */
export function describeKafka(name: string, body: (kafka: Kafka) => void): void {
  const shared = inject('kafka')
  if (!shared) throw new Error('Tests that use describeKafka belong in a file named *.kafka.test.ts')
  if ('missing' in shared) describeUnless(shared.missing, name, () => {})
  else describe(name, () => body(attachKafka(shared.brokers, defaultVersion())))
}

/** A suite on the shared broker, if that has share groups. */
export function describeShareGroups(name: string, body: (kafka: Kafka) => void): void {
  describeKafka(name, (kafka) => {
    const shared = inject('kafka')
    if (shared && 'shareGroups' in shared && shared.shareGroups) body(kafka)
    else test.skip('this broker has no share groups', () => {})
  })
}

/** A suite that starts its own JVMs. */
export function describeJvm(name: string, body: () => void): void {
  describeUnless(missingJvm(), name, body)
}

/** A suite that runs kcat. Nest it in `describeKafka` or `describeJvm`. */
export function describeKcat(name: string, body: () => void): void {
  describeUnless(missingKcat(), name, body)
}
