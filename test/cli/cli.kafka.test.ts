import { execFile, execFileSync } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { promisify } from 'node:util'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { certificates, PASSWORD, SCRAM_PASSWORD, startSecuredKafka, unsignedToken } from '../cluster/secured.ts'
import { describeJvm, describeKafka, describeKcat, unique } from '../support/index.ts'
import type { LocalKafka } from '../support/kafka/index.ts'
import { odradek, scratchFiles, start } from './support.ts'

describeKafka('the command line', (kafka) => {
  describeKcat('beside kcat', () => {
    test('consume prints the same bytes', async () => {
      const topic = unique('cli')
      await kafka.createTopic(topic, { partitions: 1 })
      const odd = [null, '', 'two\nlines', 'žluťoučký', randomBytes(300), randomBytes(900_000)].map((value) => ({
        value,
      }))
      await kafka.produce(topic, odd)
      await kafka.produce(topic, [{ value: 'aborted' }], { transaction: 'abort' })
      await kafka.fill(topic, { count: 5000, valueBytes: 1200, compression: 'lz4' })
      await kafka.produce(topic, [{ value: 'committed' }], { transaction: 'commit', compression: 'gzip' })
      const source = ['-b', kafka.brokers, '-t', topic]
      const [ours, theirs] = await Promise.all([
        odradek(['consume', ...source, '--until', 'end']),
        promisify(execFile)('kcat', ['-C', '-q', '-e', ...source], { encoding: 'buffer', maxBuffer: Infinity }),
      ])
      expect([ours.code, ours.stderr, ours.stdout.length]).toEqual([0, '', theirs.stdout.length])
      expect(ours.stdout.length).toBeGreaterThan(6_900_000)
      expect(ours.stdout.equals(theirs.stdout)).toBe(true)
    })

    test('consume prints the same lines of a topic large enough that its memory is used again', async () => {
      const topic = unique('cli')
      await kafka.createTopic(topic, { partitions: 4 })
      await kafka.fill(topic, { count: 40_000, valueBytes: 2500 })
      const source = ['-b', kafka.brokers, '-t', topic]
      const [ours, theirs] = await Promise.all([
        odradek(['consume', ...source, '--until', 'end']),
        promisify(execFile)('kcat', ['-C', '-q', '-e', ...source], { maxBuffer: Infinity }),
      ])
      const expected = new Set(theirs.stdout.trimEnd().split('\n'))
      expect([ours.code, ours.lines.length, expected.size]).toEqual([0, 40_000, 40_000])
      expect(ours.lines.filter((line) => !expected.delete(line)).length).toBe(0)
    })
  })

  test("lag agrees with Java's admin client, while a member reads and after its Ctrl-C", async () => {
    const [topic, group] = [unique('cli'), unique('cli')]
    await kafka.createTopic(topic, { partitions: 2 })
    await kafka.fill(topic, { count: 10 })
    const report = async () =>
      JSON.parse(String((await odradek(['lag', '-b', kafka.brokers, '-g', group, '--json'])).stdout))
    const member = start(['consume', '-b', kafka.brokers, '-t', topic, '-g', group])
    await expect.poll(() => member.lines.length).toBe(10)
    const { memberId } = (await kafka.describeGroup(group)).members[0]!
    expect(await report()).toMatchObject([0, 1].map((partition) => ({ partition, end: 5, owner: { memberId } })))

    member.child.kill('SIGINT')
    await member.exited
    expect((await kafka.describeGroup(group)).members).toEqual([])
    expect((await kafka.groupOffsets(group)).map(({ offset }) => offset)).toEqual([5n, 5n])
    await kafka.fill(topic, { count: 4 })
    expect(await report()).toEqual(
      [0, 1].map((partition) => ({ topic, partition, owner: null, committed: 5, end: 7, lag: 2 })),
    )
  })
})

describeJvm('the command line on secured listeners', () => {
  const save = scratchFiles()
  const [ca, cert, key] = [certificates.ca.cert, certificates.client.cert, certificates.client.key].map((pem) =>
    save(pem),
  )
  let kafka: LocalKafka
  const read = (listener: string, flags: string[], env = {}) =>
    odradek(['consume', '-b', kafka.listeners[listener]!, '-t', 'orders', '-n', '1', ...flags], env)
  const success = { code: 0, lines: ['first'], stderr: '' }

  beforeAll(async () => {
    kafka = await startSecuredKafka()
    await kafka.createTopic('orders')
    await kafka.produce('orders', [{ value: 'first' }])
  }, 120_000)
  afterAll(() => kafka?.stop())

  test('a file saved on Windows gives SCRAM over TLS', async () => {
    const file = `\ufeff# test
security.protocol=SASL_SSL
sasl.mechanism=SCRAM-SHA-512
sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \\
  username="alice" \\
  password="${SCRAM_PASSWORD}";
ssl.truststore.certificates=${certificates.ca.cert.trim().replaceAll('\n', ' \\\n')}`
    expect(await read('SASLTLS', ['--config', save(file.replaceAll('\n', '\r\n'))])).toMatchObject(success)
  })

  test('mutual TLS works from PEM files and from a PKCS #12 store', async () => {
    expect(await read('MTLS', ['--tls-ca', ca!, '--tls-cert', cert!, '--tls-key', key!])).toMatchObject(success)
    const store = execFileSync('openssl', [
      'pkcs12',
      '-export',
      '-in',
      cert!,
      '-inkey',
      key!,
      '-passout',
      'pass:hunter2',
    ])
    const file = `ssl.ca.location=${ca}\nssl.keystore.location=${save(store)}\nssl.keystore.password=hunter2`
    expect(await read('MTLS', ['-F', save(file)])).toMatchObject(success)
  })

  test('credentials come from the environment', async () => {
    const env = { KAFKA_SASL_MECHANISM: 'plain', KAFKA_SASL_USERNAME: 'alice', KAFKA_SASL_PASSWORD: PASSWORD }
    expect(await read('SASL', [], env)).toMatchObject(success)
    expect(await read('SASL', [], { KAFKA_SASL_TOKEN: unsignedToken('alice') })).toMatchObject(success)
  })

  test.each([
    ['TLS', [], '--tls'],
    ['TLS', ['--tls'], 'authority in --tls-ca'],
    ['SASL', [], 'Give --mechanism'],
    ['SASL', ['--mechanism', 'PLAIN', '--username', 'alice', '--password', 'hunter2'], 'Check the mechanism'],
  ])('%s with %j fails, and says what to type', async (listener, flags, advice) => {
    const { code, stderr } = await read(listener, flags)
    expect([code, stderr]).toEqual([1, expect.stringContaining(advice)])
    expect(stderr).not.toMatch(/hunter2|option/)
  })
})
