// Other clients as group members. Each is on its defaults, except that it starts at the beginning.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { createInterface } from 'node:readline'
import { Kafka as KafkaJs, logLevel } from 'kafkajs'
import { deferred } from '../../src/async.ts'
import { type Kafka, spawnJava, tieToParent } from '../support/kafka/index.ts'
import type { Fleet, Peer } from './fleet.ts'

export type StartPeer = (fleet: Fleet, topics: string[]) => Peer

function enlist(fleet: Fleet, name: string, stop: () => Promise<unknown>): Peer {
  const peer = {
    name,
    stop() {
      fleet.members.delete(peer)
      return stop()
    },
  }
  fleet.members.add(peer)
  return peer
}

export async function startJvm(kafka: Kafka) {
  const child = await spawnJava(new URL('Members.java', import.meta.url), [kafka.brokers], { logLevel: 'off' })
  const listeners = new Map<string, (words: string[]) => void>()
  createInterface({ input: child.stdout }).on('line', (line) => {
    const [id, ...words] = line.split(' ')
    listeners.get(id!)?.(words)
  })
  child.stderr.resume()

  function start(fleet: Fleet, topics: string[]) {
    const name = fleet.nextName('java')
    const id = `${fleet.groupId}/${name}`
    const ended = deferred<string | undefined>()
    listeners.set(id, ([topic, partition, offset]) => {
      if (topic === 'ended' || topic === 'failed') ended.resolve(partition)
      else fleet.record(topic!, partition!, offset!)
    })
    child.stdin.write(`start ${id} ${name} ${fleet.groupId} ${topics.map((topic) => fleet.topic(topic)).join(' ')}\n`)
    const peer = enlist(fleet, name, () => {
      child.stdin.write(`stop ${id}\n`)
      return ended.promise
    })
    /** `ended` gives the name of the exception, if one ended it. */
    return Object.assign(peer, { ended: ended.promise })
  }

  async function stop() {
    child.stdin.end()
    await once(child, 'close')
  }
  return { start, stop }
}

export const startKcat: StartPeer = (fleet, topics) => {
  const name = fleet.nextName('kcat')
  const settings = ['-X', `client.id=${name}`, '-X', 'auto.offset.reset=earliest']
  const args = ['-b', fleet.kafka.brokers, '-q', '-u', '-f', '%t %p %o\\n', ...settings, '-G', fleet.groupId]
  const child = tieToParent(spawn('kcat', [...args, ...topics.map((topic) => fleet.topic(topic))]))
  const closed = once(child, 'close')
  child.stderr.resume()
  createInterface({ input: child.stdout }).on('line', (line) => {
    const [topic, partition, offset] = line.split(' ')
    fleet.record(topic!, partition!, offset!)
  })
  return enlist(fleet, name, async () => {
    // Once signalled, kcat commits the next record it polls without printing it. So none may be waiting.
    await fleet.whileQuiet(() => {
      child.kill('SIGTERM')
      return closed
    })
  })
}

export const startKafkaJs: StartPeer = (fleet, topics) => {
  const name = fleet.nextName('kafkajs')
  const client = new KafkaJs({ clientId: name, brokers: fleet.kafka.brokers.split(','), logLevel: logLevel.NOTHING })
  const consumer = client.consumer({ groupId: fleet.groupId })
  const started = (async () => {
    await consumer.connect()
    await consumer.subscribe({ topics: topics.map((topic) => fleet.topic(topic)), fromBeginning: true })
    await consumer.run({
      eachMessage: async ({ topic, partition, message }) => void fleet.record(topic, partition, message.offset),
    })
  })()
  return enlist(fleet, name, () => started.finally(() => consumer.disconnect()))
}
