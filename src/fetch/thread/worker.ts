// What runs on a fetch thread. It reads sockets, verifies checksums and inflates. It keeps no position and decides
// nothing, so whatever it had in hand when it died is simply fetched or inflated again.
import { type MessagePort, parentPort } from 'node:worker_threads'
import { SocketTransport } from '../../cluster/transport.ts'
import { Fetch } from '../../protocol/apis/fetch.ts'
import { decodeRequestHeader, decodeResponse, type RequestHeader } from '../../protocol/framing.ts'
import { inflateRun } from '../../protocol/records/compression/runs.ts'
import { allIntact } from '../../protocol/records/crc32c.ts'
import type { Arrival, FromThread, ToThread } from './messages.ts'

/** How often the main thread hears of a response that is slow to arrive. */
const PROGRESS_MS = 100
const SIZE_BYTES = 4

const port = parentPort as MessagePort
const sockets = new Map<number, { write(request: Uint8Array): void; close(): void }>()

function post(message: FromThread, memory?: ArrayBuffer): void {
  port.postMessage(message, memory && [memory])
}

/** If not, the main thread checks the response again, and finds what is wrong and where. */
function isIntact(frame: Buffer, request: RequestHeader | undefined): boolean {
  if (request?.apiKey !== Fetch.key) return false
  try {
    const { responses } = decodeResponse(Fetch, request.version, frame).body
    return responses.every(({ partitions }) => partitions.every(({ records }) => !records || allIntact(records)))
  } catch {
    return false
  }
}

function connect({ id, endpoint, maxResponseBytes, checkCrc }: ToThread & { type: 'connect' }): void {
  const requests: (RequestHeader & { sentAt: number })[] = []
  let head: Omit<Arrival, 'bytesRead'> | undefined
  let progress: NodeJS.Timeout | undefined
  const arrival = (): Arrival => ({ ...(head as Arrival), bytesRead: transport.bytesRead })
  const transport: SocketTransport = new SocketTransport(endpoint, {
    accept(size, correlationId) {
      const [request] = requests
      head = { size, correlationId, firstByteMs: performance.now() - (request?.sentAt ?? 0) }
      const expected = size >= SIZE_BYTES && size <= maxResponseBytes && request !== undefined
      // The main thread words the refusal.
      if (!expected) post({ id, type: 'arriving', ...arrival() })
      else progress ??= setInterval(() => post({ id, type: 'arriving', ...arrival() }), PROGRESS_MS)
      return expected
    },
    frame(frame) {
      clearInterval(progress)
      progress = undefined
      const request = requests.shift()
      const memory = frame.buffer as ArrayBuffer
      post({ id, type: 'frame', memory, verified: checkCrc && isIntact(frame, request), ...arrival() }, memory)
    },
    reached: (stage) => post({ id, type: 'reached', stage }),
    lost: (cause) => lost(id, cause),
  })
  sockets.set(id, {
    write(request) {
      const header = decodeRequestHeader(Buffer.from(request.buffer, SIZE_BYTES))
      requests.push({ ...header, sentAt: performance.now() })
      transport.write([request])
    },
    close() {
      clearInterval(progress)
      transport.close()
    },
  })
}

function lost(id: number, error: unknown): void {
  // Cloning an error would drop its code.
  const { message, code, syscall } = (error ?? {}) as NodeJS.ErrnoException
  post({ id, type: 'lost', cause: error === undefined ? undefined : { message, code, syscall } })
}

port.on('message', (message: ToThread) => {
  const { id } = message
  if (message.type === 'write') sockets.get(id)?.write(message.request)
  else if (message.type === 'inflate') {
    const run = inflateRun(message.run, message.maxBytes)
    post({ id, type: 'inflated', run }, run.memory)
  } else if (message.type === 'close') {
    sockets.get(id)?.close()
    sockets.delete(id)
  } else {
    try {
      connect(message)
    } catch (error) {
      lost(id, error)
    }
  }
})
post({ id: 0, type: 'started' })
