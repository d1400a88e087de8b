// The list of consumer groups, and the page of one.
import { h, patch } from '../dom.js'
import { count, nothing, visible } from '../format.js'
import { flowColumns, flowPage, gaps, wait } from '../parts/flow.js'
import { card, heading, link, tabs } from '../parts/layout.js'
import { list } from '../parts/list.js'
import { badge, empty } from '../parts/notices.js'
import { pagedTable, table } from '../parts/table.js'

/** @import { Column } from '../parts/table.js' */

/** @type {Record<string, string>} */
const protocols = { kafka: 'Kafka', 'kafka-share': 'Kafka share', rocketmq: 'RocketMQ' }

/** @param {Api.Group} group */
const stateOf = ({ state }) => state && badge(state, state === 'Stable' ? 'good' : '')

/** @type {Column<Api.Group>[]} */
const groupColumns = [
  ['Name', (row) => [link(['groups', row.name], row.name), gaps(row)], '', 'name'],
  ['Protocol', (row) => protocols[row.protocol] ?? nothing, 'wide'],
  ['State', stateOf, 'wide'],
  ['Members', (row) => count(row.members), 'number wide'],
  ...flowColumns((/** @type {Api.Group} */ row) => ['groups', row.name]),
]

/** @type {Column<Api.GroupPartition>[]} */
const partitionColumns = [
  ['Topic', (row) => link(['topics', row.topic], row.topic)],
  ['Partition', (row) => row.partition, 'number'],
  ['Member', (row) => h('span', { class: 'clipped muted', title: row.member }, visible(row.member || nothing)), 'wide'],
  ['Offset', (row) => count(row.offset), 'number wide'],
  ['End', (row) => count(row.end), 'number wide'],
  ['Lag', (row) => count(row.lag), 'number'],
  ['Oldest', wait, 'number'],
]

/** @type {Column<Api.GroupMember>[]} */
const memberColumns = [
  ['Client', (row) => visible(row.client_id || nothing)],
  ['Member', (row) => visible(row.id), 'wide'],
  ['Address', (row) => row.address],
  ['Partitions', (row) => count(row.partitions), 'number'],
]

/** @param {AbortSignal} signal */
export const groups = (signal) => [
  heading('Groups', 'Kafka and RocketMQ consumers, and how far behind they are.'),
  card('', '', list(signal, {
    path: 'groups',
    noun: 'groups',
    hint: 'A group appears when its first consumer joins.',
    draw: (/** @type {Api.Group[]} */ rows, order) => table(groupColumns, rows, order),
  })),
]

/** @param {AbortSignal} signal @param {string} name */
export function group(signal, name) {
  const about = h('span', { class: 'about' })
  const partitions = pagedTable(partitionColumns, () => empty('No partitions', 'The group has no place in any topic yet.'))
  const members = pagedTable(memberColumns, () => empty('No members', 'No consumer of this group is connected.'))

  /** @param {Api.GroupDetail} detail @returns {[string, string][]} */
  function use(detail) {
    patch(about, stateOf(detail), gaps(detail), `${protocols[detail.protocol] ?? 'Consumer'} group`)
    partitions.show(detail.partitions)
    members.show(detail.member_list)
    return [['Members', count(detail.members)], ['Partitions', count(detail.partitions.length)]]
  }

  return [
    heading(name, about, ['Groups', 'groups']),
    flowPage(signal, { kind: 'group', name }, use, tabs(signal, { Partitions: () => partitions.element, Members: () => members.element })),
  ]
}
