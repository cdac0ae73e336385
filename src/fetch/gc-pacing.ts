/** About what a record of bytes takes on the JavaScript heap. */
const HEAP_BYTES_PER_RECORD = 400
/** Enough for a young collection to come before the 25 MB or so of buffers that set off a full one. */
const HEAP_BYTES_PER_BYTE = 0.4
const SLOT_BYTES = 8
const BALLAST_SLOTS = 8192

const ballast = { owedBytes: 0, kept: [] as unknown[] }

/**
 * V8 times its cheap young collections by what is allocated on its heap, and large records allocate almost nothing
 * there. Their spent buffers would pile up and force a full collection of the application's heap, up to forty times
 * a second. A little garbage makes the young collection come first, which halves the CPU that such records take.
 */
export function paceCollections(records: number, bytes: number): void {
  ballast.owedBytes = Math.max(0, ballast.owedBytes + bytes * HEAP_BYTES_PER_BYTE - records * HEAP_BYTES_PER_RECORD)
  for (; ballast.owedBytes >= BALLAST_SLOTS * SLOT_BYTES; ballast.owedBytes -= BALLAST_SLOTS * SLOT_BYTES) {
    ballast.kept = new Array(BALLAST_SLOTS)
  }
}
