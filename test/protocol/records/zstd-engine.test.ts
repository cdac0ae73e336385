// The zstd decoder drives an undocumented part of node:zlib. These play releases of Node that have changed it.
import zlib from 'node:zlib'
import { expect, onTestFinished, test, vi } from 'vitest'
import { decodeBatches } from '../../../src/protocol/records/index.ts'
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
  const fresh = await import('../../../src/protocol/records/index.ts')
  return fresh.decodeBatches(fixture('v2-zstd'))
}

function playNode(version) {
  const real = Object.getOwnPropertyDescriptor(process.versions, 'node')
  Object.defineProperty(process.versions, 'node', { ...real, value: version })
  onTestFinished(() => void Object.defineProperty(process.versions, 'node', real))
}

const expected = () => decodeBatches(fixture('v2-zstd'))

test.runIf(hasZstd && /^(24|26)\./.test(process.versions.node))('this Node passes the check', async () => {
  const records = expected()
  const publicCall = vi.spyOn(zlib, 'zstdDecompressSync')
  onTestFinished(() => publicCall.mockRestore())
  expect(await decodeWith(() => {})).toEqual(records)
  expect(publicCall).not.toHaveBeenCalled()
})

test.runIf(hasZstd).each(['22.15.0', '25.0.0', '28.0.0'])('the binding is not touched on Node %s', async (version) => {
  const records = expected()
  playNode(version)
  const touched = vi.fn()
  expect(await decodeWith(touched)).toEqual(records)
  expect(touched).not.toHaveBeenCalled()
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
])('a Node whose engine %s still decodes zstd', async (_, change) => {
  const records = expected()
  expect(await decodeWith(change)).toEqual(records)
})
