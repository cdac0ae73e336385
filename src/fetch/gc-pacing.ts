// V8 times its young collections by what is allocated on its heap, and responses lie outside it. It notices them only
// once they have grown by 8 MB or a tenth of the heap, and then runs a full collection of the application's heap, up to
// forty times a second. A young collection in good time frees the spent ones at a small part of that cost.
const MIN_INTERVAL_BYTES = 5 * 1024 * 1024
const MAX_INTERVAL_BYTES = 32 * 1024 * 1024
const HEAP_SHARE = 1 / 16
/** What outlasts two young collections waits for a full one. */
const BUFFERED_TIMES = 1.25

/** Bun's engine counts memory outside its heap by itself, and takes every request for a full collection. */
const NEEDED = process.versions.bun === undefined

type Collect = (options: { type: 'minor' }) => void

const state = { readBytes: 0, intervalBytes: MIN_INTERVAL_BYTES, collect: undefined as Collect | undefined }

/** Node offers the collector only to new contexts, under a flag. A runtime without it manages its memory in other ways. */
function findCollector(): Collect {
  const exposed = (globalThis as { gc?: unknown }).gc
  if (typeof exposed === 'function') return exposed as Collect
  const v8 = process.getBuiltinModule('node:v8')
  try {
    v8.setFlagsFromString('--expose-gc')
    const collect = process.getBuiltinModule('node:vm').runInNewContext('gc') as Collect
    v8.setFlagsFromString('--no-expose-gc')
    return collect
  } catch {
    return () => {}
  }
}

export function noteRead(bytes: number): void {
  if (NEEDED) state.readBytes += bytes
}

/** Call it before records are made, when the last ones are likeliest to be garbage. */
export function collectIfDue(bufferedBytes: number): void {
  if (state.readBytes < Math.max(state.intervalBytes, bufferedBytes * BUFFERED_TIMES)) return
  state.readBytes = 0
  state.collect ??= findCollector()
  state.collect({ type: 'minor' })
  const heapBytes = process.getBuiltinModule('node:v8').getHeapStatistics().used_heap_size
  state.intervalBytes = Math.min(MAX_INTERVAL_BYTES, Math.max(MIN_INTERVAL_BYTES, heapBytes * HEAP_SHARE))
}
