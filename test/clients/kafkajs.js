// Does one step of the scenario with KafkaJS. See scripts_test.go.
import { readFileSync } from 'node:fs'
import { stderr, stdin, stdout } from 'node:process'
import { json } from 'node:stream/consumers'
import kafkajs from 'kafkajs'

const step = await json(stdin)
const { topic } = step
const security = step.token && {
  ssl: { ca: readFileSync(step.caFile) },
  sasl: { mechanism: 'plain', username: 'tandem', password: step.token },
}
const kafka = new kafkajs.Kafka({
  brokers: [step.address],
  // Its log would go to standard output, among the records.
  logCreator: () => ({ label, log }) => stderr.write(`${label} ${JSON.stringify(log)}\n`),
  ...security,
})

const toMessages = records => records.map(({ key, text, headers }) => ({ key, value: text, headers }))

function toRecord({ key, value, headers }) {
  const entries = Object.entries(headers).map(([name, bytes]) => [name, String(bytes)])
  return { key: String(key), text: String(value), headers: Object.fromEntries(entries) }
}

async function create() {
  const admin = kafka.admin()
  await admin.connect()
  await admin.createTopics({ topics: [{ topic, numPartitions: step.partitions }] })
  await admin.disconnect()
}

async function produce() {
  const codecs = { none: kafkajs.CompressionTypes.None, gzip: kafkajs.CompressionTypes.GZIP }
  const producer = kafka.producer()
  await producer.connect()
  await producer.send({ topic, compression: codecs[step.codec], messages: toMessages(step.records) })
  await producer.disconnect()
}

async function transact() {
  const producer = kafka.producer({ transactionalId: 'checkout', idempotent: true, maxInFlightRequests: 1 })
  await producer.connect()
  const first = await producer.transaction()
  await first.send({ topic, messages: toMessages(step.aborted) })
  await first.abort()
  const second = await producer.transaction()
  await second.send({ topic, messages: toMessages(step.records) })
  await second.commit()
  await producer.disconnect()
}

async function consume() {
  // It leaves only when its last fetch has returned, which would take 5 seconds.
  const consumer = kafka.consumer({ groupId: step.group, maxWaitTimeInMs: 500 })
  await consumer.connect()
  // A new group would start at the end.
  await consumer.subscribe({ topic, fromBeginning: true })
  const records = []
  await new Promise((resolve, reject) => {
    consumer.on(consumer.events.CRASH, event => reject(event.payload.error))
    consumer.on(consumer.events.END_BATCH_PROCESS, () => {
      if (records.length >= step.count) resolve()
    })
    consumer.run({ eachMessage: async ({ message }) => records.push(toRecord(message)) }).catch(reject)
  })
  await consumer.disconnect()
  stdout.write(JSON.stringify(records))
}

await { create, produce, transact, consume }[step.action]()
