// Drives KafkaJS. The line protocol is in ../driver/driver.go. A rejected promise ends the process.

import { once } from 'node:events'
import { createRequire } from 'node:module'
import process from 'node:process'
import { createInterface } from 'node:readline'
import kafkajs from 'kafkajs'

/** @typedef {import('kafkajs').Message} Message */

const { CompressionCodecs, CompressionTypes, Kafka, Partitioners, logLevel } = kafkajs

// KafkaJS itself has only gzip; its authors publish snappy separately.
CompressionCodecs[CompressionTypes.Snappy] = createRequire(import.meta.url)('kafkajs-snappy')
const codecs = { none: CompressionTypes.None, gzip: CompressionTypes.GZIP, snappy: CompressionTypes.Snappy }

const [role, brokers, topic, ...args] = process.argv.slice(2)
const retry = { retries: Number.MAX_SAFE_INTEGER, initialRetryTime: 100, maxRetryTime: 500 }
const kafka = new Kafka({
  brokers: brokers.split(','),
  connectionTimeout: 10_000,
  retry: { ...retry, retries: 10 },
  logLevel: logLevel.WARN,
  logCreator: () => (entry) => process.stderr.write(`${entry.namespace} ${JSON.stringify(entry.log)}\n`),
})

/** @param {unknown[]} fields */
function emit(...fields) {
  process.stdout.write(`${fields.join(' ')}\n`)
}

// Two defects of KafkaJS that no broker can mend shape how it is called. Concurrent sends to a partition
// share a sequence counter that each failure winds back, so a retry can take another batch's numbers. And a
// retried send skips the brokers that have answered it, so it drops a partition that has moved to one of
// them. Hence each send is for one partition, and waits for the one before it.
class Sender {
  /** @type {Map<number, Message[]>} what waits behind each partition's send in flight */
  #waiting = new Map()
  /** @type {Map<number, Promise<void>>} */
  #draining = new Map()
  #compression
  #producer = kafka.producer({ idempotent: true, retry, createPartitioner: Partitioners.DefaultPartitioner })
  #connected = this.#producer.connect()

  /** @param {import('kafkajs').CompressionTypes} compression */
  constructor(compression) {
    this.#compression = compression
  }

  /** @param {Message & {partition: number}} message */
  send(message) {
    const waiting = this.#waiting.get(message.partition)
    if (waiting) {
      waiting.push(message)
    } else {
      this.#draining.set(message.partition, this.#drain(message.partition, [message]))
    }
  }

  /**
   * @param {number} partition
   * @param {Message[]} waiting
   */
  async #drain(partition, waiting) {
    this.#waiting.set(partition, waiting)
    await this.#connected
    while (waiting.length > 0) {
      const messages = waiting.splice(0, 500)
      const [placed] = await this.#producer.send({ topic, messages, compression: this.#compression })
      messages.forEach(({ key }, i) => emit('acked', key, placed.partition, Number(placed.baseOffset) + i))
    }
    this.#waiting.delete(partition)
  }

  async close() {
    await Promise.all([this.#connected, ...this.#draining.values()])
    await this.#producer.disconnect()
  }
}

async function produce() {
  const senders = Object.fromEntries(Object.entries(codecs).map(([name, type]) => [name, new Sender(type)]))
  for await (const line of createInterface({ input: process.stdin })) {
    const [codec, partition, key, value, pairs] = line.split(' ')
    const headers = Object.fromEntries(pairs.split(',').map((pair) => pair.split('=')))
    senders[codec].send({ partition: Number(partition), key, value, headers })
  }
  await Promise.all(Object.values(senders).map((sender) => sender.close()))
}

async function consume() {
  const [groupId, strategy, instance, sessionTimeout] = args
  if (strategy !== 'eager' || instance !== '-') {
    throw new Error('KafkaJS has neither cooperative nor static members')
  }
  const consumer = kafka.consumer({
    groupId,
    sessionTimeout: Number(sessionTimeout),
    heartbeatInterval: 500,
    maxWaitTimeInMs: 500,
    retry: { ...retry, retries: 10 },
  })
  /** @type {number[]} */
  let owned = []
  consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => {
    emit('revoked', ...owned)
    owned = payload.memberAssignment[topic] ?? []
    emit('assigned', ...owned)
  })
  consumer.on(consumer.events.CRASH, ({ payload }) => {
    if (!payload.restart) {
      process.exit(1) // KafkaJS has logged why
    }
  })
  await consumer.connect()
  await consumer.subscribe({ topic, fromBeginning: true })
  await consumer.run({
    eachMessage: async ({ partition, message }) => {
      const headers = Object.entries(message.headers ?? {}).map(([name, value]) => `${name}=${value}`)
      emit('record', partition, message.offset, message.key, message.value, headers.join(','))
    },
  })
  await once(process.stdin.resume(), 'end')
  await consumer.disconnect()
}

// KafkaJS reads only committed records by default, and only in a group. When the group's coordinator moves, it joins
// again and goes back to the committed offset. So, like the other readers, this one keeps its own position.
async function read() {
  const consumer = kafka.consumer({ groupId: `kafkajs-${topic}`, maxWaitTimeInMs: 500 })
  let next = 0
  consumer.on(consumer.events.GROUP_JOIN, () => {
    if (next > 0) {
      consumer.seek({ topic, partition: 0, offset: String(next) })
    }
  })
  await consumer.connect()
  await consumer.subscribe({ topic, fromBeginning: true })
  await consumer.run({
    autoCommit: false,
    eachMessage: async ({ message }) => {
      next = Number(message.offset) + 1
      emit('record', message.offset, message.timestamp, message.key, message.value ?? '-')
    },
  })
  await once(process.stdin.resume(), 'end')
  await consumer.disconnect()
}

async function administer() {
  const admin = kafka.admin()
  const [count, replicationFactor] = args.map(Number)
  await admin.connect()
  if (role === 'create') {
    if (!(await admin.createTopics({ topics: [{ topic, numPartitions: count, replicationFactor }] }))) {
      throw new Error(`${topic} already exists`)
    }
  } else if (role === 'grow') {
    await admin.createPartitions({ topicPartitions: [{ topic, count }] })
  } else if (role === 'delete') {
    await admin.deleteTopics({ topics: [topic] })
  } else {
    throw new Error(`unknown role ${role}`)
  }
  await admin.disconnect()
}

await ({ produce, consume, read }[role] ?? administer)()
