import { fork } from 'node:child_process'
import { once } from 'node:events'
import { createServer } from 'node:http'
import * as drain from './drain.mjs'

/** How long an HTTP server in the same process takes to answer, while a backlog is read at full speed. */
export async function measure(job, report) {
  const server = createServer((_request, response) => response.end('ok')).listen(0, '127.0.0.1')
  await once(server, 'listening')
  const load = fork(new URL('http-load.mjs', import.meta.url), [String(server.address().port)], {
    execArgv: [],
    stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
  })
  await once(load, 'message')
  let result
  load.on('message', (delays) => report({ ...result, ...delays }))
  const take = drain.measure(job, (sample) => {
    result = sample
    load.send('stop')
  })
  let started = false
  return (topic, partition, key, value, headerBytes) => {
    if (!started) started = load.send('start') || true
    if (!result) take(topic, partition, key, value, headerBytes)
  }
}
