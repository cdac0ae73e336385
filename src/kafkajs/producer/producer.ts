import { MAX_DELAY_MS, waitAtMost } from '../../async.ts'
import { callable, milliseconds } from '../../client/checks.ts'
import { Producer as NativeProducer, type ProducerOptions } from '../../producer/index.ts'
import { refuse } from '../arguments.ts'
import { KafkaJSError } from '../errors.ts'
import { PRODUCER_EVENTS } from '../event-names.ts'
import type { ClientEventMap } from '../event-types.ts'
import { Events } from '../events.ts'
import type { RetryPlan } from '../failures.ts'
import { Link } from '../link.ts'
import { clientOptions, numberIn, REQUEST_TIMEOUT_MS, retryPlan, type Shared } from '../options.ts'
import { autoCreate } from '../topics.ts'
import { choosePartitioner } from './partitioners.ts'
import { Sends } from './sends.ts'
import { createTransaction } from './transaction.ts'
import type { Producer, ProducerBatch, ProducerConfig, RecordMetadata } from './types.ts'

/** More retries than this are meant as "for ever". */
const MAX_RETRIES = 100_000

/** A plain object, as in kafkajs: programs take its methods off it, and instrumentation replaces them. */
export function createProducer(shared: Shared, config: ProducerConfig): Producer {
  const { transactionalId, createPartitioner, allowAutoTopicCreation = true, codecs } = config
  const idempotent = Boolean(config.idempotent)
  const retry = retryPlan(shared.client.retry, config.retry)
  if (idempotent && retry.retries < 1) {
    refuse('Idempotent producer must allow retries to protect against transient errors')
  }
  if (createPartitioner) callable(createPartitioner, 'createPartitioner')
  const partitioners = choosePartitioner(createPartitioner)
  const logger = shared.logger.namespace('Producer')
  const connection = clientOptions(shared, config, logger)
  const events = new Events<ClientEventMap<'producer'>>(PRODUCER_EVENTS, logger, connection.clientId)
  const { requestTimeoutMs = REQUEST_TIMEOUT_MS } = connection

  const open = (own: Partial<ProducerOptions>): { link: Link<NativeProducer>; sends: Sends } => {
    const options: ProducerOptions = {
      ...connection,
      ...own,
      codecs,
      partitioner: partitioners.native,
      sendTimeoutMs: sendTimeoutMs(requestTimeoutMs, retry),
      closeTimeoutMs: requestTimeoutMs,
    }
    const link = new Link(() => events.hear(new NativeProducer(options)), retry)
    const sends = new Sends({
      link,
      retry,
      idempotent: own.idempotent === true,
      partitioner: partitioners.custom,
      autoCreate: allowAutoTopicCreation ? (topic) => autoCreate(connection, [topic]) : undefined,
    })
    return { link, sends }
  }
  // A kafkajs producer sends both inside and outside transactions, which takes two of ours.
  const plain = open({ idempotent: idempotent || 'preferred' })
  const transactionTimeoutMs = numberIn(config, 'transactionTimeout', milliseconds)
  const transactional = transactionalId ? open({ idempotent: true, transactionalId, transactionTimeoutMs }) : undefined

  let isConnected = false
  let disconnecting: Promise<void> | undefined
  let transaction: { readonly isOpen: boolean } | undefined

  const notConnected = (): Error => new KafkaJSError('The producer is disconnected')
  const sendBatch = (batch: ProducerBatch): Promise<RecordMetadata[]> => {
    return isConnected ? plain.sends.send(batch) : Promise.reject(notConnected())
  }
  async function disconnect(): Promise<void> {
    isConnected = false
    const both = transactional ? [plain, transactional] : [plain]
    await waitAtMost(requestTimeoutMs, Promise.all(both.map(({ sends }) => sends.handedOver())))
    await Promise.all(both.map(({ link }) => link.close()))
    disconnecting = undefined
    events.emit(PRODUCER_EVENTS.DISCONNECT)
  }

  return {
    events: PRODUCER_EVENTS,
    on: events.on,
    logger: () => logger,
    isIdempotent: () => idempotent,
    disconnect: () => (disconnecting ??= disconnect()),
    sendBatch,
    send: async ({ topic, messages, acks, compression }) => {
      return sendBatch({ acks, compression, topicMessages: [{ topic, messages }] })
    },

    async connect() {
      if (disconnecting) await disconnecting
      await plain.link.connect()
      isConnected = true
      events.emit(PRODUCER_EVENTS.CONNECT)
    },

    async transaction() {
      if (!transactional) refuse('Must provide transactional id for transactional producer')
      if (!isConnected) throw notConnected()
      if (transaction?.isOpen) {
        refuse('There is already an ongoing transaction for this producer. End it before beginning another')
      }
      transaction = { isOpen: true }
      try {
        const begun = await transactional.link.use(async (producer) => ({
          producer,
          native: await producer.beginTransaction(),
        }))
        transaction = begun.native
        return createTransaction(begun, transactional.sends, shared.transactionOffsets)
      } catch (error) {
        transaction = undefined
        throw error
      }
    },
  }
}

/** kafkajs counts attempts and we count time, so a send gets one request's time and all the waits between retries. */
function sendTimeoutMs(requestTimeoutMs: number, retry: RetryPlan): number {
  const { retries, initialRetryTime, multiplier, maxRetryTime } = retry
  if (retries > MAX_RETRIES) return Infinity
  let total = requestTimeoutMs
  for (let count = 0; count < retries; count++) {
    total += Math.min(initialRetryTime * multiplier ** count || 0, maxRetryTime)
  }
  return total > MAX_DELAY_MS ? Infinity : Math.ceil(total)
}
