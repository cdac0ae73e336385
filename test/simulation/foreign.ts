import type { Stage } from './stage.ts'

/** Makes some members look to the group as those of kafkajs or librdkafka do, by changing their requests. */
export function disguiseForeignMembers({ cluster, events, scenario }: Stage): void {
  const isForeign = (clientId: string) => clientId.startsWith('foreign')
  cluster.intercept('OffsetCommit', ({ clientId, request, next }) => {
    if (!isForeign(clientId)) return undefined
    const read = new Set(
      events.flatMap((event) => (event.type === 'done' && event.member === clientId ? event.partition : [])),
    )
    const responses = request.topics.map((topic) => {
      const name =
        topic.name || Object.keys(scenario.topics).find((each) => cluster.describeTopic(each).id === topic.topicId)
      const left = topic.partitions.filter(({ partitionIndex }) => !read.has(`${name}-${partitionIndex}`))
      topic.partitions = topic.partitions
        .filter((each) => !left.includes(each))
        .map((each) => ({ ...each, committedMetadata: '' }))
      return left.map(({ partitionIndex }) => ({ partitionIndex, errorCode: 0 }))
    })
    return next().then(({ topics }) => topics.forEach(({ partitions }, index) => partitions.push(...responses[index]!)))
  })
  cluster.intercept('OffsetFetch', ({ clientId, next }) => {
    if (!isForeign(clientId)) return undefined
    return next().then((response) => {
      for (const { partitions } of [response, ...response.groups].flatMap(({ topics }) => topics)) {
        for (const partition of partitions) partition.metadata = ''
      }
    })
  })
}
