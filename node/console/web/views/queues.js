// The list of queues, and the page of one.
import { h, patch } from '../dom.js'
import { count, duration, nothing, sentence, visible } from '../format.js'
import { browser } from '../parts/browser.js'
import { flowColumns, flowPage, gaps } from '../parts/flow.js'
import { card, heading, link, tabs } from '../parts/layout.js'
import { list } from '../parts/list.js'
import { badge, empty } from '../parts/notices.js'
import { pagedTable, table } from '../parts/table.js'

/** @import { Column } from '../parts/table.js' */

/** @type {Column<Api.Queue>[]} */
const queueColumns = [
  ['Name', (row) => [link(['queues', row.vhost, row.name], row.name, row.vhost), gaps(row)], '', 'name'],
  ['Type', (row) => sentence(row.type), 'wide'],
  ['Consumers', (row) => count(row.consumers), 'number wide'],
  ['Unacked', (row) => count(row.unacknowledged), 'number wide'],
  ...flowColumns((/** @type {Api.Queue} */ row) => ['queues', row.vhost, row.name]),
]

/** @type {Column<Api.QueueConsumer>[]} */
const consumerColumns = [
  ['Tag', (row) => visible(row.tag)],
  ['Address', (row) => row.address, 'wide'],
  ['User', (row) => visible(row.user || nothing), 'wide'],
  ['Node', (row) => row.node, 'number wide'],
  ['Holds', ({ held, prefetch }) => (prefetch ? badge(`${count(held)} of ${count(prefetch)}`, held >= prefetch ? 'warn' : '') : count(held)), 'number'],
  ['Longest held', ({ oldest }) => (oldest ? `offset ${oldest.offset}, ${duration(oldest.seconds)}` : nothing), 'number'],
]

/** @type {Column<[string, unknown]>[]} */
const settingColumns = [
  ['Name', ([name]) => visible(name)],
  ['Value', ([, value]) => h('code', {}, visible(JSON.stringify(value)))],
]

/** @param {AbortSignal} signal */
export const queues = (signal) => [
  heading('Queues', 'AMQP queues of every vhost, and what waits in them.'),
  card('', '', list(signal, {
    path: 'queues',
    noun: 'queues',
    hint: 'A queue appears when an AMQP client declares it.',
    draw: (/** @type {Api.Queue[]} */ rows, order) => table(queueColumns, rows, order),
  })),
]

/** @param {AbortSignal} signal @param {string} vhost @param {string} name */
export function queue(signal, vhost, name) {
  /** @type {Api.Ref} */
  const ref = { kind: 'queue', vhost, name }
  const about = h('span', { class: 'about' })
  const consumers = pagedTable(consumerColumns, () => empty('No consumers', 'No client consumes from this queue.'))
  const settings = pagedTable(settingColumns, () => '')

  /** @param {Api.QueueDetail} detail @returns {[string, string][]} */
  function use(detail) {
    const { durable, exclusive, auto_delete, leader, replicas, topic } = detail
    patch(about, gaps(detail), h('span', {}, `${sentence(detail.type)} queue in the vhost ${visible(vhost)}`, topic && [', which reads ', link(['topics', topic], topic)]))
    consumers.show(detail.consumer_list)
    settings.show([...Object.entries({ durable, exclusive, 'auto-delete': auto_delete, leader, replicas }), ...Object.entries(detail.arguments ?? {})])
    return [['Ready', count(detail.ready)], ['Unacked', count(detail.unacknowledged)], ['Consumers', count(detail.consumers)]]
  }

  const panes = tabs(signal, { Consumers: () => consumers.element, Messages: (signal) => browser(signal, ref), Settings: () => settings.element })
  return [heading(name, about, ['Queues', 'queues']), flowPage(signal, ref, use, panes)]
}
