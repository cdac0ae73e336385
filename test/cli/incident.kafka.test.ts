import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import { Consumer, type ConsumerOptions, json } from 'odradek'
import { expect, test } from 'vitest'
import { describeKafka, unique } from '../support/index.ts'
import { environment, MAIN, odradek } from './support.ts'

describeKafka('an incident', (kafka) => {
  test("is mended from the terminal, and Apache's group tool agrees at each step", async () => {
    const topic = unique('orders')
    const [dead, groupId] = [`${topic}.dead`, `${topic}'s$billing`]
    await Promise.all([kafka.createTopic(topic, { partitions: 3 }), kafka.createTopic(dead)])
    const start = Date.now() - 3_600_000
    const orders = (from: number, to: number) =>
      Array.from({ length: to - from }, (_, n) => from + n).map((id) => ({
        partition: id % 3,
        timestamp: start + id * 1000,
        key: `order-${id}`,
        value: id === 17 ? '{"id":17,' : JSON.stringify({ id }),
      }))

    /** Runs the service to the end of the topic, and gives the ids that it handled. */
    async function service(options: Partial<ConsumerOptions<Buffer, any>> = {}, failsOn: number[] = []) {
      const handled: number[] = []
      const logger = { warn() {}, error() {} }
      const common = { brokers: kafka.brokers, groupId, topics: topic, until: 'end', logger } as const
      await new Consumer({ ...common, deserializers: { value: json<any>() }, ...options }).run({
        retry: { attempts: 1 },
        eachRecord({ value }) {
          if (failsOn.includes(value.id)) throw new Error('connect ECONNREFUSED')
          handled.push(value.id)
        },
      })
      return handled.sort((a, b) => a - b)
    }
    /** One column of a table from Apache's tool, by partition. */
    async function apache(column: number, ...args: string[]) {
      const output = await kafka.tool('consumer.group.ConsumerGroupCommand', ['--group', groupId, ...args])
      const rows = output.split(groupId).map((row) => row.trim().split(/\s+/))
      const own = rows.filter((cells) => cells[0] === topic).sort((a, b) => Number(a[1]) - Number(b[1]))
      return Object.fromEntries(own.map((cells) => [cells[1], Number(cells[column])]))
    }
    const commits = () => apache(2, '--describe')
    const command = async (name: string, ...flags: string[]) =>
      JSON.parse(String((await odradek([name, '-b', kafka.brokers, '--json', ...flags])).stdout))
    const shell = async (line: string) => {
      const env = environment({ NODE: process.execPath, MAIN })
      return (await promisify(execFile)('sh', ['-c', `odradek() { "$NODE" "$MAIN" "$@"; }; ${line}`], { env })).stdout
    }

    // The service dies on a bad record, and its error's own commands show it and skip it.
    await kafka.produce(topic, orders(0, 15))
    await service()
    await kafka.produce(topic, orders(15, 30))
    const error = await service().catch((error) => error)
    expect(error).toMatchObject({ code: 'DESERIALIZATION_FAILED', partition: 2, offset: 5n })
    const [show, skip] = Array.from(error.message.matchAll(/`(odradek .*?)`/g), (match: any) => match[1])
    const before = await commits()
    expect(before[2]).toBe(5)
    expect(await shell(show)).toMatch(/^\S+\[2\] {2}offset 5 .* key "order-17"\n {2}\{"id":17,\n$/)
    await shell(skip)
    expect(await commits()).toEqual({ ...before, 2: 6 })
    expect(await service()).toEqual(expect.arrayContaining([20, 23, 26, 29]))

    // An outage leaves dead letters, which are re-driven once.
    await kafka.produce(topic, orders(30, 45))
    expect(await service({ deadLetterTopic: dead }, [31, 32, 34])).toHaveLength(12)
    expect(await command('redrive', '-t', dead, '--error', 'ECONNREFUSED')).toMatchObject({ letters: 3 })
    expect(await kafka.endOffsets(topic)).toEqual([15n, 15n, 15n])
    expect(await command('redrive', '-t', dead, '--execute')).toMatchObject({ letters: 3 })
    expect(await command('redrive', '-t', dead, '--execute')).toMatchObject({ letters: 0 })
    expect(await apache(4, '--describe')).toEqual({ 0: 0, 1: 2, 2: 1 })
    expect(await command('lag', '-g', groupId)).toMatchObject([{ lag: 0 }, { lag: 2 }, { lag: 1 }])
    expect(await service()).toEqual([31, 32, 34])

    // The group is reset to a time.
    const time = new Date(start + 40_000).toISOString()
    const [theirPlan, plan] = await Promise.all([
      apache(2, '--reset-offsets', '--topic', topic, '--to-datetime', time, '--dry-run'),
      command('reset', '-g', groupId, '-t', topic, '--to', time, '--execute'),
    ])
    expect(theirPlan).toEqual({ 0: 14, 1: 13, 2: 13 })
    expect(plan.partitions).toMatchObject([
      { after: 14, repeats: 1 },
      { after: 13, repeats: 4 },
      { after: 13, repeats: 3 },
    ])
    expect(await commits()).toEqual(theirPlan)
    expect(await service()).toEqual([31, 32, 34, 40, 41, 42, 43, 44])
  }, 120_000)
})
