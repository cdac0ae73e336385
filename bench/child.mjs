// The measured process: one client feeding one measure.
import { finish, input as job } from './shared/measure.mjs'

const { measure } = await import(`./measures/${job.measure}.mjs`)
const take = await measure(job, (result) => finish(result, true))
const { consume } = await import(`./clients/${job.adapter}.mjs`)
await consume(job, take)
