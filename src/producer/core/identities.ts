import { backoffMs, sleep } from '../../async.ts'
import type { Cluster } from '../../cluster/index.ts'
import { asOdradekError, isRetriable, OdradekError, quote } from '../../errors.ts'
import { brokerError, InitProducerId } from '../../protocol/index.ts'
import type { Accumulator } from './accumulator.ts'
import type { Batch } from './batch.ts'
import type { PartitionQueue } from './topic.ts'
import { type CoreSettings, type Identity, NOT_IDEMPOTENT } from './types.ts'

const MAX_EPOCH = 0x7fff

/** Says under which producer id and epoch a batch is sent. */
export interface Identities {
  readonly transactionalId: string | null
  readonly maxProduceVersion: number
  /** What batches are held up by, if they are. */
  readonly trouble: OdradekError | undefined
  /** Undefined while the batch must wait. The sender is woken when that may have changed. */
  identityFor(queue: PartitionQueue, batch: Batch): Identity | undefined
  /** A broker no longer follows a partition's sequence. */
  sequenceLost(error: OdradekError): void
  /** A broker refused a batch. True if it should be sent again, since its identity was the reason and will change. */
  amends(error: OdradekError, refused: Identity): boolean
}

/** Outside transactions, a producer gets its id from any broker and raises its epoch by itself (KIP-360). */
export class ProducerIds implements Identities {
  readonly transactionalId = null
  readonly maxProduceVersion = Infinity
  trouble: OdradekError | undefined
  readonly #cluster: Cluster
  readonly #accumulator: Accumulator
  readonly #wake: () => void
  readonly #optional: boolean
  #current: Identity | undefined
  #asking = false

  constructor(cluster: Cluster, { idempotence }: CoreSettings, accumulator: Accumulator, wake: () => void) {
    this.#cluster = cluster
    this.#accumulator = accumulator
    this.#wake = wake
    this.#optional = idempotence === 'preferred'
    if (idempotence === 'off') this.#current = NOT_IDEMPOTENT
  }

  /** Brokers keep epochs by partition, so each stays with its own until it has to start over. */
  identityFor({ sequence }: PartitionQueue): Identity | undefined {
    if (sequence.identity) return sequence.identity
    const current = this.#current
    if (current && current === sequence.retired && current !== NOT_IDEMPOTENT) {
      this.#current = current.epoch < MAX_EPOCH ? { ...current, epoch: current.epoch + 1 } : undefined
    }
    if (!this.#current && !this.#asking) void this.#ask()
    return this.#current
  }

  sequenceLost(error: OdradekError): void {
    // Forgetting an idle producer is routine. A gap is not.
    if (error.kafkaCode !== 'OUT_OF_ORDER_SEQUENCE_NUMBER') return
    const { kafkaCode, broker, topic, partition } = error
    const message = `${error.message}. The partition may have lost records, as in an unclean leader election. Sending goes on`
    this.#cluster.warn(
      new OdradekError('BROKER_ERROR', message, { kafkaCode, broker, topic, partition, retriable: true }),
    )
  }

  amends(error: OdradekError, refused: Identity): boolean {
    if (!this.#optional || refused === NOT_IDEMPOTENT || !isAboutIdempotence(error)) return false
    this.#current = NOT_IDEMPOTENT
    return true
  }

  async #ask(): Promise<void> {
    this.#asking = true
    try {
      for (let failures = 0; !this.#current && this.#accumulator.active.size > 0; failures++) {
        try {
          this.#current = await this.#request()
        } catch (error) {
          if (!isRetriable(error)) throw error
          this.trouble = error
          this.#cluster.pool.rotate()
          await sleep(backoffMs(failures), this.#cluster.signal)
        }
      }
    } catch (thrown) {
      const error = asOdradekError(thrown)
      if (this.#optional && error.code !== 'CLOSED') this.#current = NOT_IDEMPOTENT
      else this.#accumulator.failAll((topic) => noProducerId(topic, error), true)
    }
    this.trouble = undefined
    this.#asking = false
    this.#wake()
  }

  async #request(): Promise<Identity> {
    const { errorCode, producerId, producerEpoch } = await this.#cluster.pool.ask((channel) =>
      channel.send(InitProducerId, { transactionalId: null, transactionTimeoutMs: 0x7fffffff }),
    )
    if (errorCode !== 0) throw brokerError(errorCode, 'Getting a producer id')
    return { producerId, epoch: producerEpoch }
  }
}

export function isAboutIdempotence({ kafkaCode }: OdradekError): boolean {
  return kafkaCode === 'CLUSTER_AUTHORIZATION_FAILED' || kafkaCode === 'UNSUPPORTED_FOR_MESSAGE_FORMAT'
}

function noProducerId(topic: string, cause: OdradekError): OdradekError {
  const { code, kafkaCode, broker } = cause
  const advice =
    code === 'AUTHORIZATION_FAILED'
      ? '. It needs Write on the topic, and before Kafka 2.8 also IdempotentWrite on the cluster'
      : code === 'UNSUPPORTED_VERSION'
        ? ', or set "idempotent" to false'
        : ''
  const message = `Cannot write to topic ${quote(topic)}. ${cause.message}${advice}`
  return new OdradekError(code, message, { topic, kafkaCode, broker, cause })
}
