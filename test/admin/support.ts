import { Admin, type AdminOptions, Consumer, type ConsumerOptions } from 'odradek'
import { expect, onTestFinished } from 'vitest'

const logger = { warn() {}, error() {} }

export function adminOf({ brokers }: { brokers: string }, options: Partial<AdminOptions> = {}) {
  const admin = new Admin({ brokers, logger, ...options })
  onTestFinished(() => admin.close())
  return admin
}

/** Resolves once it has partitions. */
export async function memberOf(options: ConsumerOptions) {
  const member = new Consumer({ logger, ...options })
  onTestFinished(() => member.close())
  void member.run({ eachRecord() {} })
  await expect.poll(() => member.assignment().length).toBeGreaterThan(0)
  return member
}
