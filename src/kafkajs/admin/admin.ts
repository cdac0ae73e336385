import { Admin as NativeAdmin } from '../../admin/index.ts'
import { KafkaJSNotImplemented } from '../errors.ts'
import { ADMIN_EVENTS } from '../event-names.ts'
import type { ClientEventMap } from '../event-types.ts'
import { Events } from '../events.ts'
import { Link } from '../link.ts'
import { clientOptions, REQUEST_TIMEOUT_MS, retryPlan, type Shared } from '../options.ts'
import { groupAdmin } from './groups.ts'
import { offsetAdmin } from './offsets.ts'
import { topicAdmin } from './topics.ts'
import type { Admin, AdminConfig } from './types.ts'

export function createAdmin(shared: Shared, config: AdminConfig): Admin {
  const logger = shared.logger.namespace('Admin')
  const options = clientOptions(shared, {}, logger)
  const events = new Events<ClientEventMap<'admin'>>(ADMIN_EVENTS, logger, options.clientId)
  const link = new Link(() => events.hear(new NativeAdmin(options)), retryPlan(shared.client.retry, config.retry))

  return {
    events: ADMIN_EVENTS,
    on: events.on,
    logger: () => logger,

    async connect() {
      await link.connect()
      events.emit(ADMIN_EVENTS.CONNECT)
    },

    async disconnect() {
      await link.close()
      events.emit(ADMIN_EVENTS.DISCONNECT)
    },

    ...topicAdmin(link, options.requestTimeoutMs ?? REQUEST_TIMEOUT_MS),
    ...offsetAdmin(link),
    ...groupAdmin(link),
    alterConfigs: leftOut('alterConfigs', 'kafka-configs.sh'),
    createAcls: leftOut('createAcls', 'kafka-acls.sh'),
    describeAcls: leftOut('describeAcls', 'kafka-acls.sh'),
    deleteAcls: leftOut('deleteAcls', 'kafka-acls.sh'),
    alterPartitionReassignments: leftOut('alterPartitionReassignments', 'kafka-reassign-partitions.sh'),
    listPartitionReassignments: leftOut('listPartitionReassignments', 'kafka-reassign-partitions.sh'),
  }
}

function leftOut(method: string, tool: string): () => Promise<never> {
  return () =>
    Promise.reject(new KafkaJSNotImplemented(`odradek/kafkajs has no admin.${method}(). Use Kafka's ${tool}`))
}
