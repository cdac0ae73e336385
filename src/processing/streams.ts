import { OdradekError } from '../errors.ts'

const STACK_FRAMES = 30
/** The parts of Node that turn an iterator into a stream. */
const STREAM_FRAME =
  /node:internal\/(streams\/(from|duplexify)|webstreams\/)|pump(To\w+)? \(node:internal\/streams\/pipeline/

/**
 * Call it when an iterator is asked for. A stream asks for the next record before its sink has written the last, and
 * asking marks that one done. Only the stack can tell a stream from a loop.
 */
export function refuseStream(cure: string): void {
  const { stackTraceLimit } = Error
  Reflect.set(Error, 'stackTraceLimit', STACK_FRAMES)
  // Past an event emitter, the frames are those of whatever has started the loop.
  const [callers = ''] = String(new Error().stack).split('node:events')
  Reflect.set(Error, 'stackTraceLimit', stackTraceLimit)
  if (!STREAM_FRAME.test(callers)) return
  const message = `A stream reads ahead of its sink, so records that were never written would count as done. ${cure}`
  throw new OdradekError('INVALID_STATE', message)
}
