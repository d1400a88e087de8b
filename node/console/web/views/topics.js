// The list of topics, and the page of one.
import { get, pathOf } from '../api.js'
import { h } from '../dom.js'
import { compact, count, nothing, rate, sentence, visible } from '../format.js'
import { isFinal, live } from '../live.js'
import { browser } from '../parts/browser.js'
import { chart, sparkline } from '../parts/chart.js'
import { gaps, verdict, wait } from '../parts/flow.js'
import { card, heading, link, linkTo, stats, tabs } from '../parts/layout.js'
import { list } from '../parts/list.js'
import { badge, empty } from '../parts/notices.js'
import { pagedTable, table } from '../parts/table.js'
import { growth, record } from '../series.js'

/** @import { Column } from '../parts/table.js' */

/** Each reader's lag takes a request, so only the first few get one. */
const maxReadersAsked = 8

/** A sum that leaves partitions out would show as a burst when they return. @param {Api.Topic} topic */
const writes = (topic) => growth(['topics', topic.name], topic.unavailable ? NaN : topic.appended)

/** @type {Column<Api.Topic & {written: number}>[]} */
const topicColumns = [
  ['Name', (row) => [link(['topics', row.name], row.name), gaps(row)]],
  ['Partitions', (row) => count(row.partitions), 'number wide'],
  ['Replicas', (row) => count(row.replication_factor), 'number wide'],
  ['Messages', (row) => count(row.messages), 'number'],
  ['Written', (row) => rate(row.written), 'number'],
  ['Trend', (row) => sparkline(record(['topics', row.name, 'in'], row.written)), 'trend wide'],
]

/** @type {Column<Api.TopicPartition>[]} */
const partitionColumns = [
  ['Partition', (row) => row.partition],
  ['Leader', (row) => (row.leader ? `Node ${row.leader}` : badge('None', 'bad'))],
  ['Replicas', (row) => row.replicas.map((id) => (row.in_sync.includes(id) ? badge(id) : badge(`${id} is behind`, 'warn')))],
  ['Start', (row) => count(row.start), 'number wide'],
  ['End', (row) => count(row.end), 'number'],
]

/** @type {Column<Api.TopicConfig>[]} */
const configColumns = [
  ['Name', (row) => row.name],
  ['Value', (row) => [h('code', {}, visible(row.value)), !row.default && badge('Set', 'info')]],
]

/** @type {Column<Api.Ref & {why?: Api.Why}>[]} */
const readerColumns = [
  ['Name', linkTo],
  ['Kind', (row) => sentence(row.kind), 'wide'],
  ['Why', ({ why }) => verdict(why)],
  ['Lag', ({ why }) => count(why?.lag ?? -1), 'number'],
  ['Oldest', ({ why }) => (why ? wait(why) : nothing), 'number wide'],
]

/** @param {AbortSignal} signal */
export const topics = (signal) => [
  heading('Topics', 'Logs that Kafka, RocketMQ and AMQP clients share.'),
  card('', '', list(signal, {
    path: 'topics',
    noun: 'topics',
    hint: ['Make one with ', h('code', {}, 'tercet topic create NAME')],
    draw: (/** @type {Api.Topic[]} */ rows) => table(topicColumns, rows.map((row) => ({ ...row, written: writes(row) }))),
  })),
]

/** @param {AbortSignal} signal @param {string} name */
export function topic(signal, name) {
  const rates = chart('Messages a second', ['Written'], compact)
  const lag = chart('Lag', ['Slowest reader'], compact)
  const partitions = pagedTable(partitionColumns, () => empty('No partitions'))
  const configs = pagedTable(configColumns, () => empty('No settings to show'))
  const readers = pagedTable(readerColumns, () => empty('No readers', 'No group or queue has a place in this topic.'))
  const below = h(
    'div',
    { class: 'stack', hidden: true },
    h('div', { class: 'columns' }, rates.element, lag.element),
    tabs(signal, {
      Messages: (signal) => browser(signal, { kind: 'topic', name }),
      Readers: () => readers.element,
      Partitions: () => partitions.element,
      Settings: () => configs.element,
    }),
  )
  const refused = new Set()

  /** @param {AbortSignal} signal @param {Api.Ref} reader @returns {Promise<Api.Why | undefined>} */
  async function whyOf(signal, reader) {
    const key = JSON.stringify(reader)
    if (refused.has(key)) return undefined
    return get(signal, [...pathOf(reader), 'why']).catch((error) => void (isFinal(error) && refused.add(key)))
  }

  const top = live(
    signal,
    async (signal) => {
      /** @type {Api.TopicDetail} */
      const detail = await get(signal, ['topics', name])
      const written = writes(detail)
      return { detail, written, whys: await Promise.all(detail.readers.slice(0, maxReadersAsked).map((reader) => whyOf(signal, reader))) }
    },
    ({ detail, written, whys }) => {
      below.hidden = false
      lag.element.hidden = !detail.readers.length
      rates.show(record(['topics', name, 'in'], written))
      lag.show(record(['topics', name, 'lag'], Math.max(...whys.map((why) => why?.lag ?? -Infinity))))
      partitions.show(detail.partition_list)
      configs.show(detail.configs)
      readers.show(detail.readers.map((reader, at) => ({ ...reader, why: whys[at] })))
      return stats([
        ['Messages', [count(detail.messages), gaps(detail)]],
        ['Partitions', count(detail.partitions)],
        ['Replicas', count(detail.replication_factor)],
        ['Readers', count(detail.readers.length)],
      ])
    },
  )
  return [heading(name, '', ['Topics', 'topics']), top.element, below]
}
