import { MAX_DELAY_MS } from '../async.ts'
import { type Check, callable, fields, integer, milliseconds, must, oneOf, text, waitMs } from '../client/checks.ts'
import { clientChecks, clientHints } from '../client/options.ts'
import { invalidOption } from '../errors.ts'
import { canCompress, lacksZstd } from '../protocol/records/compression/compress.ts'
import { COMPRESSIONS } from '../protocol/records/layout.ts'
import { CORE_DEFAULTS, type CoreSettings, type WriteMode } from './core/index.ts'
import type { ProducerOptions, SendOptions } from './types.ts'

type Options = ProducerOptions<never, never>

const TRANSACTION_TIMEOUT_MS = 60_000
const MAX_REQUEST_BYTES = 64 * 1024 * 1024

const sendChecks: Record<keyof SendOptions, Check> = {
  compression: oneOf(...COMPRESSIONS),
  acks: oneOf('all', 'leader'),
}

const checks: Record<keyof Options, Check> = {
  ...clientChecks,
  ...sendChecks,
  serializers: fields({ key: callable, value: callable }),
  partitioner: callable,
  codecs: fields({ gzip: callable, snappy: callable, lz4: callable, zstd: callable }),
  idempotent: must("true, false or 'preferred'", (value) => typeof value === 'boolean' || value === 'preferred'),
  transactionalId: text,
  transactionTimeoutMs: milliseconds,
  sendTimeoutMs: must(`a whole number from 1 to ${MAX_DELAY_MS}, or Infinity`, (value) => {
    return (
      value === Infinity || (Number.isInteger(value) && (value as number) >= 1 && (value as number) <= MAX_DELAY_MS)
    )
  }),
  maxBufferedBytes: integer(1024),
  maxRequestBytes: integer(1024, MAX_REQUEST_BYTES),
  closeTimeoutMs: waitMs,
}

const NO_LINGER = 'Sends of one turn of the event loop share batches, which grow while requests are in flight'
const RETRIES = 'A send is retried until "sendTimeoutMs" has passed'

const checkOptions = fields(checks, {
  ...clientHints,
  'linger.ms': NO_LINGER,
  'batch.size': `${NO_LINGER}. "maxRequestBytes" is their limit`,
  retries: RETRIES,
  retry: RETRIES,
  'delivery.timeout.ms': 'Use "sendTimeoutMs"',
  'buffer.memory': 'Use "maxBufferedBytes"',
  'max.request.size': 'Use "maxRequestBytes"',
  'compression.type': 'Use "compression"',
  'enable.idempotence': 'Use "idempotent", which is on by default',
  maxInFlightRequests: 'Up to five requests are in flight to a broker, and the order is kept',
  allowAutoTopicCreation: 'Topics are never created by a send. Create them with Admin',
  createPartitioner: 'Use "partitioner"',
  topic: 'Each record names its topic',
})

const checkSendOptions = fields(sendChecks)

/** One object for each mode, since batches compare them by reference. */
const MODES = COMPRESSIONS.flatMap((compression): WriteMode[] => [
  { compression, acks: 'all' },
  { compression, acks: 'leader' },
])

export function settingsOf(options: Options): CoreSettings {
  checkOptions(options, '')
  const { transactionalId, transactionTimeoutMs, idempotent = true, partitioner, codecs } = options
  if (transactionalId !== undefined && !idempotent)
    throw invalidOption('idempotent', 'cannot be false with a "transactionalId"')
  if (transactionalId === undefined && transactionTimeoutMs !== undefined) {
    throw invalidOption('transactionTimeoutMs', 'needs a "transactionalId"')
  }
  const timeoutMs = transactionTimeoutMs ?? TRANSACTION_TIMEOUT_MS
  const settings: CoreSettings = {
    mode: CORE_DEFAULTS.mode,
    idempotence: idempotent === true ? 'required' : idempotent || 'off',
    maxBufferedBytes: options.maxBufferedBytes ?? CORE_DEFAULTS.maxBufferedBytes,
    maxRequestBytes: options.maxRequestBytes ?? CORE_DEFAULTS.maxRequestBytes,
    sendTimeoutMs: options.sendTimeoutMs ?? CORE_DEFAULTS.sendTimeoutMs,
    partitioner,
    codecs,
    transactions: transactionalId === undefined ? undefined : { transactionalId, timeoutMs, exclusiveId: false },
  }
  return { ...settings, mode: modeOf({ compression: options.compression, acks: options.acks }, settings) }
}

/** The mode of one call, or of the producer. */
export function modeOf(options: SendOptions, { mode, codecs, transactions }: CoreSettings): WriteMode {
  checkSendOptions(options, '')
  const { compression = mode.compression, acks = mode.acks } = options
  if (compression !== 'none' && !canCompress(compression) && !codecs?.[compression]) throw lacksZstd()
  if (transactions && acks !== 'all') throw invalidOption('acks', `must be 'all' with a "transactionalId"`)
  return MODES.find((each) => each.compression === compression && each.acks === acks)!
}
