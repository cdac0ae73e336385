// The zstd decoder drives an undocumented part of node:zlib. These play releases of Node that have changed it.
import zlib from 'node:zlib'
import { expect, onTestFinished, test, vi } from 'vitest'
import { fixture, hasZstd } from './support.ts'

function wrapWrite(engine, wrap) {
  const handle = engine._handle
  const write = handle.writeSync.bind(handle)
  handle.writeSync = (...args) => wrap(write, args)
}

async function decodeWith(change) {
  const create = zlib.createZstdDecompress
  const spy = vi.spyOn(zlib, 'createZstdDecompress').mockImplementation(() => {
    const engine = create()
    change(engine)
    return engine
  })
  onTestFinished(() => spy.mockRestore())
  vi.resetModules()
  const { decodeBatches } = await import('../../../src/protocol/records/index.ts')
  return decodeBatches(fixture('v2-zstd'))
}

test.runIf(hasZstd)('this Node passes the check', async () => {
  expect(await decodeWith(() => {})).not.toEqual([])
})

test.runIf(hasZstd).each([
  ['has no writeSync', (engine) => (engine._handle.writeSync = undefined)],
  ['keeps its state elsewhere', (engine) => (engine._writeState = new Uint32Array(2))],
  [
    'swaps its two counts',
    (engine) => wrapWrite(engine, (write, args) => (write(...args), engine._writeState.reverse())),
  ],
  [
    'writes to another place',
    (engine) => wrapWrite(engine, (write, args) => write(...args.with(4, Buffer.alloc(args[6])))),
  ],
  ['reports errors late', (engine) => Object.defineProperty(engine, 'errored', { value: null })],
])('a Node whose engine %s gives a coded error', async (_, change) => {
  await expect(decodeWith(change)).rejects.toMatchObject({
    code: 'UNSUPPORTED_CODEC',
    message: expect.stringContaining('codecs.zstd'),
  })
})
