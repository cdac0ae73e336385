import { AdapterApplication } from './adapter.ts'
import { ConsumerApplication } from './consumer.ts'
import { type Application, type Plan, type Surroundings, traitsOf } from './plan.ts'
import { sendWhile } from './sender.ts'
import { ShareApplication } from './share.ts'
import { Work } from './work.ts'

export * from './plan.ts'

const CLIENTS = { consumer: ConsumerApplication, kafkajs: AdapterApplication, share: ShareApplication }

/** What runs in one member's process. */
export interface Service {
  application: Application
  work: Work
  /** Resolves when all its clients have closed. */
  ended: Promise<unknown>
}

export function startService(plan: Plan, around: Surroundings): Service {
  around.tell({ type: 'started', traits: traitsOf(plan), plan: JSON.stringify(plan) })
  const work = new Work(plan, around)
  const application = new CLIENTS[plan.client](plan, around, work)
  let reading = true
  const read = application.run().finally(() => (reading = false))
  return { application, work, ended: Promise.all([read, sendWhile(() => reading && !work.behaves, plan, around)]) }
}
