import { Producer } from '../../src/producer/index.ts'

const producer = new Producer({ brokers: process.argv[2] })
void producer.send({ topic: 't', value: 'a' })
void producer.close()
