import { Duplex, Writable } from 'node:stream'
import { finished } from 'node:stream/promises'
import { WritableStream } from 'node:stream/web'
import { invalidOption, messageOf, OdradekError } from '../../errors.ts'
import { retryPlan } from '../../processing/retries.ts'
import type { AnyRecord } from '../../processing/types.ts'
import { createOutputs, type OutputParts } from '../output/outputs.ts'
import { ByKey } from './by-key.ts'
import { HandlerJobs } from './handler-jobs.ts'
import { startWorkers } from './run.ts'

/** Writes records in order, with as many writes open as the stream buffers. A record is done when its write calls back. */
export async function pipe(
  parts: OutputParts,
  sink: Writable | WritableStream<never>,
  autoCommits: boolean,
): Promise<void> {
  if (autoCommits && passesOn(sink)) {
    const cure = 'Pipe to the last stream, and transform in its write() or in a deserializer'
    throw invalidOption('writable', `passes records on, so those that were never written would count as done. ${cure}`)
  }
  const writable = sink instanceof WritableStream ? fromWeb(sink) : sink
  if (typeof writable?.write !== 'function' || !writable.writableObjectMode) {
    throw invalidOption('writable', 'must be a WritableStream, or a Node stream in object mode, as it is given records')
  }
  const { processing, fetcher, queue, assignment } = parts
  const { lifecycle } = processing
  const concurrency = Math.max(1, writable.writableHighWaterMark)
  // Not a set, whose discarded tables would keep written records alive. Writes call back in order.
  const openWrites: ((error: unknown) => void)[] = []
  const write = (record: AnyRecord): Promise<void> => {
    return new Promise((resolve, reject) => {
      openWrites.push(reject)
      writable.write(record, (error) => {
        if (openWrites[0] === reject) openWrites.shift()
        else openWrites.splice(openWrites.indexOf(reject), 1)
        if (error) reject(error)
        else resolve()
      })
    })
  }
  const scheduler = new ByKey(queue, false, concurrency, fetcher.budget, assignment)
  // A broken stream refuses every record, so skipping or dead-lettering would throw the whole topic away.
  const plan = {
    handler: write,
    batches: false,
    scheduler,
    retry: retryPlan({ attempts: 1 }),
    mayGiveUp: false,
    outputs: createOutputs(parts, {}, 1),
  }
  startWorkers(processing, queue, new HandlerJobs(processing, queue, plan), concurrency)

  const ended = finished(writable, { readable: false })
  ended.then(lifecycle.stop, (cause: unknown) => {
    // A destroyed stream may never call back.
    for (const reject of openWrites) reject(cause)
    lifecycle.fail(new OdradekError('HANDLER_FAILED', `The stream failed: ${messageOf(cause)}`, { cause }))
  })
  await lifecycle.closed
  if (lifecycle.error) {
    writable.destroy(lifecycle.error)
    throw lifecycle.error
  }
  // After the deadline of close(), the stream is still busy with a write that may never end.
  if (openWrites.length > 0) writable.destroy()
  else await (writable.end(), ended)
}

/** A transform, a composed stream, or the writable side of a `TransformStream`, which Node makes with a class of its own. */
function passesOn(sink: unknown): boolean {
  if (sink instanceof WritableStream) return Object.hasOwn(sink, 'constructor')
  return sink instanceof Duplex
}

/** `Writable.fromWeb` joins writes, so a failure would not tell which records were written. */
function fromWeb(stream: WritableStream): Writable {
  const writer = stream.getWriter()
  return new Writable({
    objectMode: true,
    write: (record, _, done) => void writer.write(record).then(() => done(), done),
    final: (done) => void writer.close().then(() => done(), done),
    destroy: (error, done) =>
      void writer
        .abort(error)
        .catch(() => {})
        .then(() => done(error)),
  })
}
