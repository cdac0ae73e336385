// An ordinary NestJS application. Nothing in this folder knows of Odradek.
import 'reflect-metadata'
import { Controller, Inject, Injectable, Module, type OnModuleInit } from '@nestjs/common'
import { NestFactory } from '@nestjs/core'
import {
  type ClientKafka,
  ClientsModule,
  EventPattern,
  KafkaRetriableException,
  MessagePattern,
  Transport,
} from '@nestjs/microservices'
import { firstValueFrom, ReplaySubject } from 'rxjs'

const { KAFKA_BROKERS = '', PREFIX } = process.env
const [ORDERS, SUMS] = [`${PREFIX}.orders`, `${PREFIX}.sums`]
const client = { brokers: KAFKA_BROKERS.split(','), connectionTimeout: 20_000 }

@Injectable()
export class Shop implements OnModuleInit {
  readonly handled = new ReplaySubject<number>()
  @Inject('KAFKA') private readonly kafka!: ClientKafka

  async onModuleInit() {
    this.kafka.subscribeToResponseOf(SUMS)
    await this.kafka.connect()
  }

  order(id: number) {
    return firstValueFrom(this.kafka.emit(ORDERS, { key: 'ada', value: { id } }))
  }

  sum(numbers: number[]) {
    return firstValueFrom(this.kafka.send<{ total: number }>(SUMS, numbers))
  }
}

@Controller()
class Handlers {
  @Inject(Shop) private readonly shop!: Shop
  private hasFailed = false

  @EventPattern<string>(ORDERS)
  order({ id }: { id: number }) {
    this.shop.handled.next(id)
    if (id !== 2 || this.hasFailed) return
    this.hasFailed = true
    throw new KafkaRetriableException('not yet')
  }

  @MessagePattern(SUMS)
  sum(numbers: number[]) {
    return { total: numbers.reduce((a, b) => a + b) }
  }
}

const options = { client, consumer: { groupId: `${PREFIX}` } }

@Module({
  imports: [ClientsModule.register([{ name: 'KAFKA', transport: Transport.KAFKA, options }])],
  controllers: [Handlers],
  providers: [Shop],
})
class App {}

export async function start() {
  const app = await NestFactory.createMicroservice(App, { transport: Transport.KAFKA, options, logger: ['fatal'] })
  await app.listen()
  return app
}
