// V8 times its cheap young collections by what is allocated on its heap, and large records allocate almost nothing there.
// Their spent responses would pile up and force a full collection of the application's heap, up to forty times a second.
// A little garbage makes the young collection come first. Without it, 100 KB records are read a third more slowly.
const HEAP_BYTES_PER_BYTE = 0.8
/** Records of up to about 5 KB need none. */
const HEAP_BYTES_PER_RECORD = 4000
const SLOT_BYTES = 8
const SLOTS = 8192

const garbage = { owedBytes: 0, last: [] as unknown[] }

export function paceCollections(records: number, bytes: number): void {
  garbage.owedBytes = Math.max(0, garbage.owedBytes + bytes * HEAP_BYTES_PER_BYTE - records * HEAP_BYTES_PER_RECORD)
  for (; garbage.owedBytes >= SLOTS * SLOT_BYTES; garbage.owedBytes -= SLOTS * SLOT_BYTES) {
    garbage.last = new Array(SLOTS)
  }
}
