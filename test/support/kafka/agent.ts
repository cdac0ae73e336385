// The Node side of Agent.java: one JVM does all the Java client's work, since each start costs over a second.
import { connect, type Socket } from 'node:net'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { spawnJava } from './jvm.ts'
import { temporaryFolder } from './lifetime.ts'

let address: Promise<string> | undefined

async function startAgent(): Promise<string> {
  const folder = temporaryFolder()
  const path = join(folder.path, 'agent')
  const child = await spawnJava(new URL('Agent.java', import.meta.url), [path], {
    logLevel: 'off',
    jvmArgs: ['-Xmx2g', `-Djava.io.tmpdir=${folder.path}`],
  })
  await new Promise((resolve, reject) => {
    let stderr = ''
    child.stderr.on('data', (chunk) => (stderr += chunk))
    child.stdout.once('data', resolve)
    child.once('error', reject).once('close', () => reject(new Error(`The Java agent did not start:\n${stderr}`)))
  })
  child.unref()
  for (const pipe of [child.stdin, child.stdout, child.stderr]) (pipe as Socket).unref()
  return path
}

/** The socket file of the agent that a parent process shares, or else of this process's own. */
export function agentAddress(): Promise<string> {
  const shared = process.env.ODRADEK_JAVA_AGENT
  return shared ? Promise.resolve(shared) : (address ??= startAgent())
}

/** Lets processes started from now on use this agent. */
export function shareAgent(path: string): void {
  process.env.ODRADEK_JAVA_AGENT = path
}

/** One connection per call: a line of JSON each way. Offsets travel as strings, bytes as base64. */
export async function callAgent<Result = void>(operation: string, request: object): Promise<Result> {
  const socket = connect(await agentAddress())
  socket.write(`${JSON.stringify({ operation, ...request })}\n`)
  const { result, error } = JSON.parse(await text(socket))
  if (error) throw new Error(`Java client, ${operation}: ${error}`)
  return result
}
