// Writes orders to PostgreSQL. Records that the table refuses are dead-lettered, and an outage of the database holds the rest.
//   CREATE TABLE orders (id bigint PRIMARY KEY, cents integer NOT NULL CHECK (cents >= 0))
import { Consumer, type ConsumerRecord, json, type Ordering } from 'odradek'
import pg from 'pg'

interface Order {
  id: number | bigint
  cents: number
}

const topic = process.env.TOPIC ?? 'orders'
const consumer = new Consumer({
  brokers: process.env.KAFKA_BROKERS ?? 'localhost:9092',
  groupId: process.env.GROUP_ID ?? 'billing',
  topics: topic,
  deserializers: { value: json<Order>() },
  deadLetterTopic: `${topic}.dead`,
})
process.once('SIGTERM', () => consumer.stop())

// pg reads PGHOST, PGUSER, PGDATABASE and so on.
const pool = new pg.Pool({ connectionTimeoutMillis: 10_000 })
// An idle connection that breaks would otherwise end the process. The next query makes a new one.
pool.on('error', () => {})

/** A record may come twice, so a row that is already there is left alone. */
async function insert(records: ConsumerRecord<Buffer, Order>[]): Promise<void> {
  const orders = records.flatMap(({ value }) => value ?? [])
  await pool.query('INSERT INTO orders SELECT * FROM unnest($1::bigint[], $2::integer[]) ON CONFLICT DO NOTHING', [
    orders.map(({ id }) => id),
    orders.map(({ cents }) => cents),
  ])
}

// One large write over all partitions, or with ORDERING set, a write for each record.
const ordering = process.env.ORDERING as Ordering | undefined
try {
  await consumer.run(
    ordering ? { ordering, concurrency: 10, eachRecord: (record) => insert([record]) } : { eachPoll: insert },
  )
} finally {
  await pool.end()
}
