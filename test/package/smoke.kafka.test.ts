// SMOKE_RUNTIMES lists more programs to run it with, as PATH does: other versions of Node, Bun or Deno.
import { spawn } from 'node:child_process'
import { basename, delimiter } from 'node:path'
import { fileURLToPath } from 'node:url'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { certificates, mechanisms, startSecuredKafka } from '../cluster/secured.ts'
import { describeJvm, unique, watch } from '../support/index.ts'
import { type LocalKafka, tieToParent } from '../support/kafka/index.ts'

const PROGRAM = fileURLToPath(new URL('smoke.fixture.mjs', import.meta.url))
const CODECS = ['none', 'gzip', 'snappy', 'lz4', 'zstd'] as const
const COUNT = 100_000
const runtimes = [process.execPath, ...(process.env.SMOKE_RUNTIMES?.split(delimiter) ?? [])].filter(Boolean)

describeJvm('the built package', () => {
  let kafka: LocalKafka

  beforeAll(async () => {
    kafka = await startSecuredKafka()
    await kafka.createTopic('counts')
    await Promise.all(
      CODECS.map(async (compression) => {
        await kafka.createTopic(compression)
        await kafka.fill(compression, { count: COUNT, valueBytes: 100, compression })
      }),
    )
  }, 180_000)
  afterAll(() => kafka?.stop())

  test.each(
    runtimes.flatMap((runtime) => [
      [runtime, 'PLAINTEXT'],
      [runtime, 'SASLTLS'],
    ]),
  )('reads, commits and writes on %s, over %s', async (runtime, listener) => {
    const security = listener === 'SASLTLS' && { tls: { ca: certificates.ca.cert }, sasl: mechanisms['SCRAM-SHA-512'] }
    const options = { brokers: kafka.listeners[listener], ...security, topics: CODECS, groupId: unique('smoke') }
    const flags = basename(runtime) === 'deno' ? ['run', '--allow-net', '--allow-env', '--allow-sys', '--no-lock'] : []
    const env = {
      ...process.env,
      DENO_NO_UPDATE_CHECK: '1',
      DO_NOT_TRACK: '1',
      ...(security && { ODRADEK_FORCE_THREADS: '1' }),
    }
    const program = watch(tieToParent(spawn(runtime, [...flags, PROGRAM, JSON.stringify(options)], { env })))
    const { code } = await program.exited
    expect({ code, stderr: program.stderr }).toEqual({ code: 0, stderr: '' })
    const { counts, lag } = JSON.parse(program.lines[0])
    // Node 20 has no zstd.
    const read = 'zstd' in counts ? CODECS : CODECS.slice(0, -1)
    expect(counts).toEqual(Object.fromEntries(read.map((codec) => [codec, COUNT])))
    expect(lag).toEqual(read.map(() => 0))
    const written = (await kafka.readWithJava('counts')).filter(({ key }) => String(key) === options.groupId)
    expect(written.map(({ value }) => JSON.parse(String(value)))).toEqual([counts])
  })
})
