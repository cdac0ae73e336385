import type { TestProject } from 'vitest/node'
import { agentAddress, shareAgent } from './kafka/agent.ts'
import { type Kafka, MissingToolError, obtainKafka } from './kafka/index.ts'

export type SharedKafka = { brokers: string; shareGroups: boolean } | { missing: string }

declare module 'vitest' {
  interface ProvidedContext {
    kafka: SharedKafka | undefined
  }
}

/** Starts the broker and the Java agent that all test files of a run share. */
export default async function setup(project: TestProject): Promise<() => Promise<void>> {
  let kafka: Kafka | undefined
  try {
    const agent = agentAddress()
    const broker = obtainKafka().then((obtained) => (kafka = obtained))
    await Promise.allSettled([agent, broker])
    shareAgent(await agent)
    const shared = await broker
    // A new broker loads its group coordinator on first use, and kafkajs crashes if it joins meanwhile.
    await shared.groupOffsets('odradek-coordinator-ready')
    project.provide('kafka', { brokers: shared.brokers, shareGroups: await shared.hasShareGroups() })
  } catch (error) {
    await kafka?.stop()
    if (!(error instanceof MissingToolError)) throw error
    project.provide('kafka', { missing: error.message })
    return async () => {}
  }
  return async () => kafka?.stop()
}
