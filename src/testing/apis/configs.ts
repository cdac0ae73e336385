import { DescribeConfigs, KafkaCode } from '../../protocol/index.ts'
import { brokerConfig, type Config } from '../configs.ts'
import { type Context, service } from './service.ts'

const Resource = { TOPIC: 2, BROKER: 4, GROUP: 32 }
const Source = { TOPIC: 1, DEFAULT: 5, GROUP: 8 }

/** The config, or the error code. */
function configOf(type: number, name: string, { cluster, broker }: Context): Config | number {
  if (type === Resource.GROUP && name !== '') return cluster.group(name).config
  if (type === Resource.BROKER && name === String(broker.nodeId)) return brokerConfig(cluster.settings)
  if (type !== Resource.TOPIC) return KafkaCode.INVALID_REQUEST
  const topic = cluster.findTopic({ name })
  return typeof topic === 'number' ? topic : topic.config
}

export const describeConfigs = service(DescribeConfigs, ({ resources }, context) => ({
  results: resources.map(({ resourceType, resourceName, configurationKeys: keys }) => {
    const result = { errorCode: KafkaCode.NONE, errorMessage: null, resourceType, resourceName }
    const config = context.fault || configOf(resourceType, resourceName, context)
    if (typeof config === 'number') return { ...result, errorCode: config, configs: [] }
    const chosen = resourceType === Resource.GROUP ? Source.GROUP : Source.TOPIC
    const configs = config
      .list()
      .filter(({ name }) => !keys?.length || keys.includes(name))
      .map(({ name, value, isDefault }) => {
        return { name, value, readOnly: false, configSource: isDefault ? Source.DEFAULT : chosen, isSensitive: false }
      })
    return { ...result, configs }
  }),
}))
