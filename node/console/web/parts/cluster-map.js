// The nodes, each with the shards that it holds.
import { h } from '../dom.js'
import { bytes, count, duration, nothing, plural, visible } from '../format.js'
import { card, facts } from './layout.js'
import { badge } from './notices.js'

const roles = { leader: 'Leader', follower: 'In sync', behind: 'Behind', leaderless: 'No leader' }

/** @param {Api.Shard} shard @param {number} node @returns {keyof typeof roles} */
function roleOf(shard, node) {
  if (!shard.leader) return 'leaderless'
  if (shard.leader === node) return 'leader'
  return shard.in_sync.includes(node) ? 'follower' : 'behind'
}

/** @param {Api.ClusterNode} node @param {Api.Cluster} cluster */
function nodeCard(node, cluster) {
  const held = cluster.shards.filter((shard) => shard.replicas.includes(node.id)).map((shard) => ({ id: shard.id, role: roleOf(shard, node.id) }))
  const tally = Object.entries(roles).map(([role, label]) => `${label}: ${held.filter((shard) => shard.role === role).length}`)
  const used = node.disk_total - node.disk_free
  const state = node.state === 'serving' ? badge('Up', 'good') : badge(node.state, 'warn')
  return h(
    'li',
    { class: node.alive ? 'node' : 'node down' },
    h('div', { class: 'title' }, h('h3', {}, `Node ${node.id}`), node.id === cluster.controller && badge('Controller', 'info'), node.alive ? state : badge('Down', 'bad')),
    h('p', { class: 'muted' }, visible([node.addresses?.peers, node.rack && `rack ${node.rack}`, node.version].filter(Boolean).join(' · '))),
    h(
      'div',
      { class: 'shards', role: 'img', 'aria-label': `${plural(held.length, 'shard')}. ${tally.join(', ')}` },
      held.map(({ id, role }) => h('i', { class: role, title: `${id ? `Shard ${id}` : 'The controller'}: ${roles[role]}` })),
    ),
    facts([
      ['Leads', `${count(node.leaders)} of ${count(node.replicas)}`],
      ['Connections', node.uptime_seconds ? count(node.connections) : nothing],
      ['Up for', node.uptime_seconds ? duration(node.uptime_seconds) : nothing],
      ['Disk', node.disk_total ? [h('meter', { value: used / node.disk_total, high: 0.9, optimum: 0, 'aria-label': 'Disk used' }), `${bytes(node.disk_free)} free`] : nothing],
    ]),
  )
}

/** @param {Api.Cluster} cluster */
export const clusterMap = (cluster) =>
  card(
    'Nodes and shards',
    h('div', { class: 'legend shards' }, Object.entries(roles).map(([role, label]) => h('span', {}, h('i', { class: role }), label))),
    h('ul', { class: 'nodes' }, cluster.nodes.map((node) => nodeCard(node, cluster))),
  )
