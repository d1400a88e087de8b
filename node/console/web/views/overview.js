// The first page: health, traffic, who is furthest behind, and the map.
import { get, pathOf } from '../api.js'
import { h, patch, replace } from '../dom.js'
import { bytes, compact, count, plural, rate, sentence } from '../format.js'
import { live } from '../live.js'
import { chart } from '../parts/chart.js'
import { clusterMap } from '../parts/cluster-map.js'
import { recordFlow, verdict, wait } from '../parts/flow.js'
import { card, heading, linkTo, stats } from '../parts/layout.js'
import { badge, empty, failure, loading, notice, prose, toneOf } from '../parts/notices.js'
import { table } from '../parts/table.js'
import { growth, record } from '../series.js'

const worstShown = 5

/** @type {import('../parts/table.js').Column<Api.Ref & Api.Flow & {why?: Api.Why}>[]} */
const behindColumns = [
  ['Name', linkTo],
  ['Kind', (row) => sentence(row.kind), 'wide'],
  ['Why', (row) => verdict(row.why)],
  ['In', (row) => rate(row.rate_in), 'number wide'],
  ['Out', (row) => rate(row.rate_out), 'number wide'],
  ['Lag', (row) => count(row.lag), 'number wide'],
  ['Oldest', wait, 'number'],
]

/** @param {AbortSignal} signal */
export function overview(signal) {
  const messages = chart('Messages a second', ['Written'], compact)
  const traffic = chart('Bytes a second', ['Written', 'Read'], bytes, 2)
  const charts = h('div', { class: 'columns', hidden: true }, messages.element, traffic.element)
  const [about, map] = [h('span', { class: 'about' }), h('div', { class: 'slot' })]
  const health = live(
    signal,
    (signal) => get(signal, ['cluster']),
    (/** @type {Api.Cluster} */ cluster) => {
      charts.hidden = false
      messages.show(record(['cluster', 'messages'], total(cluster, 'appended_messages')))
      traffic.show(record(['cluster', 'written'], total(cluster, 'appended_bytes')), record(['cluster', 'read'], total(cluster, 'fetched_bytes')))
      patch(about, badge(sentence(cluster.health), toneOf[cluster.health]), h('span', {}, `Seen from node ${cluster.self}`, h('span', { class: 'wide' }, ` of the cluster ${cluster.id}`)))
      patch(map, clusterMap(cluster))
      return [
        cluster.problems.map(({ health, summary, advice }) => notice(toneOf[health], prose(summary), prose(advice, 'advice'))),
        stats([
          ['Nodes up', `${cluster.nodes.filter(({ alive }) => alive).length} of ${cluster.nodes.length}`],
          ['Topics', count(cluster.topics)],
          ['Partitions', count(cluster.partitions)],
          ['Queues', count(cluster.queues)],
          ['Connections', count(cluster.nodes.reduce((sum, node) => sum + node.connections, 0))],
        ]),
      ]
    },
  )
  return [heading('Overview', about), health.element, charts, card('Furthest behind', '', furthestBehind(signal)), map, doctor(signal)]
}

/** Each node's counter has its own series, since each restarts alone. @param {Api.Cluster} cluster @param {'appended_messages' | 'appended_bytes' | 'fetched_bytes'} counter */
function total(cluster, counter) {
  const rates = cluster.nodes.map((node) => growth(['node', node.id, counter], node.uptime_seconds ? node[counter] : NaN)).filter(Number.isFinite)
  return rates.length ? rates.reduce((sum, each) => sum + each) : NaN
}

/** @param {AbortSignal} signal */
function furthestBehind(signal) {
  /** One that catches up keeps its row, or the page would jump with every refresh. */
  let shown = new Set()
  /** @param {Api.Ref} ref */
  const keyOf = (ref) => JSON.stringify(pathOf(ref))

  /** @param {AbortSignal} signal */
  async function load(signal) {
    const page = { sort: 'lag', limit: worstShown }
    /** @type {[Api.Page<'groups', Api.Group>, Api.Page<'queues', Api.Queue>]} */
    const [{ groups, incomplete }, { queues }] = await Promise.all([get(signal, ['groups'], page), get(signal, ['queues'], page)])
    /** @type {(Api.Ref & Api.Flow)[]} */
    const all = [...groups.map((row) => ({ ...row, kind: /** @type {const} */ ('group') })), ...queues.map((row) => ({ ...row, kind: /** @type {const} */ ('queue') }))]
    const worst = all
      .filter((row) => row.lag > 0 || row.unavailable > 0 || shown.has(keyOf(row)))
      .sort((a, b) => b.lag_seconds - a.lag_seconds)
      .slice(0, worstShown)
    shown = new Set(worst.map(keyOf))
    // One that has just been deleted must not hide the others.
    const rows = await Promise.all(worst.map(async (row) => ({ ...row, why: await get(signal, [...pathOf(row), 'why']).catch(() => undefined) })))
    return { rows, incomplete }
  }
  return live(signal, load, ({ rows, incomplete }) => {
    for (const row of rows) recordFlow(pathOf(row), row)
    return [
      incomplete && notice('warn', 'Some may be missing', prose(incomplete)),
      rows.length ? table(behindColumns, rows) : !incomplete && empty('Nothing is behind', 'No group or queue has a message waiting.'),
    ]
  }).element
}

/** It runs only when asked, since it connects to every address. @param {AbortSignal} signal */
function doctor(signal) {
  const outcome = h('div', { role: 'status' }, h('p', { class: 'muted caveat' }, 'Checks quorums, disks, clocks, certificates and advertised addresses.'))
  async function run() {
    replace(outcome, loading())
    try {
      /** @type {Api.Checkup} */
      const { findings } = await get(signal, ['doctor'])
      replace(
        outcome,
        table(
          [
            ['Check', ({ check, health }) => badge(`${sentence(check)}: ${health}`, toneOf[health])],
            [plural(findings.length, 'finding'), ({ summary, advice }) => [prose(summary), prose(advice, 'muted')]],
          ],
          findings,
        ),
      )
    } catch (error) {
      replace(outcome, failure(error))
    }
  }
  return card('Doctor', h('button', { onclick: run }, 'Run the checks'), outcome)
}
