import { once } from 'node:events'
import { text } from 'node:stream/consumers'
import { spawnJava } from '../support/kafka/index.ts'
import type { Result } from './report.ts'

/** Questions for Oracle.java, and how to judge its answers. `judge` throws when they show a difference. */
export interface OracleCheck {
  api: string
  version?: number
  behaviour: string
  questions: string[]
  judge(answers: any[]): void
}

/** Puts all questions to one JVM, and gives the results in the order of the checks. */
export async function askOracle(checks: OracleCheck[]): Promise<Result[]> {
  const questions = checks.flatMap((check) => check.questions)
  const java = await spawnJava(new URL('Oracle.java', import.meta.url))
  // If the JVM dies early, its exit code and output say more than the broken pipe does.
  java.stdin.on('error', () => {}).end(`${questions.join('\n')}\n`)
  const [output, log, [code]] = await Promise.all([text(java.stdout), text(java.stderr), once(java, 'close')])
  const lines = output.split('\n').filter((line) => line.startsWith('{'))
  if (code !== 0 || lines.length !== questions.length) throw new Error(`The Java oracle failed (exit ${code}): ${log}`)

  return checks.map(({ api, version, behaviour, questions, judge }): Result => {
    const answers = lines.splice(0, questions.length).map((line) => JSON.parse(line))
    try {
      const refusal = answers.find((answer) => 'error' in answer)
      if (refusal) throw new Error(`Java refused it: ${refusal.error}`)
      judge(answers.map((answer) => answer.value))
      return { api, version, behaviour, outcome: 'pass' }
    } catch (error) {
      return { api, version, behaviour, outcome: 'FAIL', detail: (error as Error).message }
    }
  })
}
