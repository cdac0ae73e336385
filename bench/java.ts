import { once } from 'node:events'
import { spawnJava } from '../test/support/kafka/index.ts'
import { resultOf } from './shared/child.ts'

const start = (name: string, args: string[]) =>
  spawnJava(new URL(`java/${name}.java`, import.meta.url), args, { tuned: true, jvmArgs: ['-XX:+UseParallelGC'] })

/** Runs a program in java/ with `name=value` arguments. */
export async function runJava<Result>(name: string, options: object, timeoutMs: number): Promise<Result> {
  const args = Object.entries(options).map((option) => option.join('='))
  return resultOf(await start(name, args), timeoutMs)
}

/** Starts the live producer, and gives the function that stops it. */
export async function startTrickle(brokers: string, topic: string): Promise<() => void> {
  const child = await start('Trickle', [brokers, topic])
  child.stderr.pipe(process.stderr)
  await once(child.stdout, 'readable')
  if (child.stdout.read() === null) throw new Error('The live producer did not start')
  return () => void child.kill()
}
