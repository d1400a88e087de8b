// Checks amqplib. Its arguments and events are those of ../amqppython/checks.py.

import assert from 'node:assert/strict'
import { Buffer } from 'node:buffer'
import { randomBytes, randomUUID } from 'node:crypto'
import { EventEmitter, on, once } from 'node:events'
import process from 'node:process'
import amqp from 'amqplib'

/** @typedef {import('amqplib').ConfirmChannel} Channel */
/** @typedef {import('amqplib').ConsumeMessage} Message */
/** @typedef {{near: Channel, far: Channel, queue: string}} Scene */

const [nearURL, farURL, ...names] = process.argv.slice(2)

/** @param {string} url */
async function open(url) {
  return (await amqp.connect(url)).createConfirmChannel()
}

/**
 * Starts a consumer. What it returns gives the next delivery, or null once the server has cancelled it.
 * @param {Channel} channel
 * @param {string} queue
 * @param {import('amqplib').Options.Consume} [options]
 * @returns {Promise<() => Promise<Message>>}
 */
async function consume(channel, queue, options) {
  const emitter = new EventEmitter()
  const deliveries = on(emitter, 'delivery')
  await channel.consume(queue, (message) => emitter.emit('delivery', message), options)
  return async () => (await deliveries.next()).value[0]
}

/**
 * @param {Channel} channel
 * @param {string} queue
 * @param {string | Buffer} body
 * @param {import('amqplib').Options.Publish} [options]
 */
function send(channel, queue, body, options) {
  channel.sendToQueue(queue, Buffer.from(body), options)
  return channel.waitForConfirms()
}

/** @type {Record<string, (scene: Scene) => Promise<void>>} */
const checks = {
  async confirms({ near, far, queue }) {
    await near.assertQueue(queue)
    for (let i = 0; i < 1000; i++) {
      near.sendToQueue(queue, Buffer.from(`${i}`), { persistent: true })
    }
    await near.waitForConfirms()
    await far.prefetch(20)
    const next = await consume(far, queue)
    for (let i = 0; i < 1000; i++) {
      const message = await next()
      assert.equal(`${message.content}`, `${i}`)
      far.ack(message)
    }
  },

  async nacks({ near, queue }) {
    await near.assertQueue(queue, { maxLength: 1, arguments: { 'x-overflow': 'reject-publish' } })
    await send(near, queue, 'fits')
    await assert.rejects(send(near, queue, 'does not'), /nacked/)
  },

  // Releases before 0.10.6 ask for frames of this size.
  async 'small-frames'({ near, queue }) {
    const [small, body] = [await open(`${farURL}?frameMax=4096`), randomBytes(300_000)]
    await near.assertQueue(queue)
    await send(near, queue, body)
    await send(small, queue, body)
    const next = await consume(small, queue, { noAck: true })
    assert.ok(body.equals((await next()).content) && body.equals((await next()).content), 'a body was changed')
  },

  async headers({ near, far, queue }) {
    const headers = {
      text: '青', small: -1, medium: 70_000, large: 2 ** 40, real: 1.5, yes: true, nothing: null,
      bytes: Buffer.from([0, 255]), list: [1, 'two'], nested: { a: 'b' }, at: { '!': 'timestamp', value: 1_700_000_000 },
    }
    await near.assertQueue(queue)
    await near.bindQueue(queue, 'amq.match', '', { 'x-match': 'all', queue, small: -1 })
    near.publish('amq.match', '', Buffer.from('other'), { headers: { queue, small: 1 } })
    near.publish('amq.match', '', Buffer.alloc(0), { headers: { ...headers, queue } })
    const message = await (await consume(far, queue))()
    assert.deepEqual(message.properties.headers, { ...headers, queue })
  },

  async returns({ near, queue }) {
    near.sendToQueue(queue, Buffer.from('lost'), { mandatory: true })
    const [{ fields, content }] = await once(near, 'return')
    assert.deepEqual([fields.replyCode, fields.routingKey, `${content}`], [312, queue, 'lost'])
  },

  async 'dead-letters'({ near, far, queue }) {
    const dead = (await near.assertQueue('', { exclusive: true })).queue
    await near.assertQueue(queue, { deadLetterExchange: '', deadLetterRoutingKey: dead })
    await send(near, queue, 'poison')
    const next = await consume(far, queue)
    await next()
    far.nackAll(true)
    const again = await next()
    assert.ok(again.fields.redelivered, 'a repeat is not marked')
    far.reject(again, false)
    const [death] = (await (await consume(near, dead))()).properties.headers?.['x-death'] ?? []
    assert.deepEqual([death.queue, death.reason, death.count], [queue, 'rejected', 1])
  },

  async 'direct-reply-to'({ near, far, queue }) {
    const replyTo = 'amq.rabbitmq.reply-to'
    await far.assertQueue(queue, { exclusive: true })
    const [requests, replies] = [await consume(far, queue), await consume(near, replyTo, { noAck: true })]
    await send(near, queue, 'question', { replyTo, correlationId: 'id' })
    const { properties } = await requests()
    await send(far, properties.replyTo, 'answer', { correlationId: properties.correlationId })
    const reply = await replies()
    assert.deepEqual([`${reply.content}`, reply.properties.correlationId], ['answer', 'id'])
  },

  async 'cancel-notification'({ near, far, queue }) {
    await near.assertQueue(queue)
    const next = await consume(far, queue)
    await near.deleteQueue(queue)
    assert.equal(await next(), null)
  },

  async errors({ near, far, queue }) {
    await Promise.all([assert.rejects(far.checkQueue(queue), /404.*NOT_FOUND/), once(far, 'error')])
    await near.assertQueue(queue)
    await Promise.all([
      assert.rejects(near.assertQueue(queue, { messageTtl: 1 }), /406.*PRECONDITION_FAILED/), once(near, 'error'),
    ])
  },
}

/** @param {string} name */
async function report(name) {
  process.stdout.write(`start ${name}\n`)
  const start = Date.now()
  try {
    await checks[name]({ near: await open(nearURL), far: await open(farURL), queue: `amqplib-${randomUUID()}` })
    process.stdout.write(`pass ${name} ${Date.now() - start}\n`)
  } catch (failure) {
    process.stdout.write(`fail ${name} ${String(failure).replaceAll('\n', '|')}\n`)
  }
}

await Promise.all((names.length > 0 ? names : Object.keys(checks)).map(report))
process.exit(0) // the connections would keep it running
