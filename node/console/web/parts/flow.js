// What groups and queues have in common: lag, rates, and why they do not move.
import { get, pathOf } from '../api.js'
import { h } from '../dom.js'
import { compact, count, duration, nothing, plural, rate } from '../format.js'
import { live } from '../live.js'
import { record } from '../series.js'
import { chart, sparkline } from './chart.js'
import { stats } from './layout.js'
import { badge, notice, prose } from './notices.js'

/** @import { Child } from '../dom.js' */
/** @import { Column } from './table.js' */

/** The waits, in seconds, that get a colour. */
const [late, veryLate] = [30, 300]

/** @type {Record<string, string>} */
const causeTitles = {
  'lost-quorum': 'A quorum is lost',
  'no-consumer': 'No consumer',
  'rebalance-loop': 'It keeps rebalancing',
  'open-transaction': 'A transaction is open',
  'failing-message': 'A message keeps failing',
  'prefetch-full': 'Prefetch is full',
  'slow-consumers': 'Consumers are too slow',
  'idle-consumers': 'More consumers than partitions',
}

/** @param {Api.Cause} cause */
const toneOf = ({ code }) => (code === 'lost-quorum' ? 'bad' : code === 'idle-consumers' ? 'info' : 'warn')

/** @param {Api.Why | undefined} why */
export function verdict(why) {
  const first = why?.causes[0]
  if (first) return badge(causeTitles[first.code] ?? first.code, toneOf(first))
  if (why?.doubt) return badge('Not known', 'info')
  return why ? badge('Keeping up', 'good') : nothing
}

/** Every view records what it sees, so a page opens with its charts begun. @param {string[]} path @param {Api.Flow} flow */
export const recordFlow = (path, flow) => ({
  written: record([...path, 'in'], flow.rate_in),
  done: record([...path, 'out'], flow.rate_out),
  lag: record([...path, 'lag'], flow.lag),
  age: record([...path, 'age'], flow.lag_seconds),
})

/** @param {{lag: number, lag_seconds: number}} flow */
export function wait({ lag, lag_seconds: seconds }) {
  if (lag <= 0) return nothing
  return seconds < late ? duration(seconds) : badge(duration(seconds), seconds < veryLate ? 'warn' : 'bad')
}

/** @param {{unavailable: number}} figures */
export const gaps = ({ unavailable }) => unavailable > 0 && badge(`${plural(unavailable, 'partition')} unavailable`, 'bad')

/** @template {Api.Flow} Row @param {(row: Row) => string[]} keyOf @returns {Column<Row>[]} */
export const flowColumns = (keyOf) => [
  ['In', (row) => rate(row.rate_in), 'number wide'],
  ['Out', (row) => rate(row.rate_out), 'number wide'],
  ['Lag', (row) => count(row.lag), 'number'],
  ['Trend', (row) => sparkline(recordFlow(keyOf(row), row).lag), 'trend wide'],
  ['Oldest', wait, 'number', 'lag'],
]

/** @param {Api.Why} why */
const explanation = ({ causes, doubt }) =>
  h(
    'section',
    { class: 'stack', 'aria-label': 'Why' },
    causes.map((cause) => notice(toneOf(cause), causeTitles[cause.code] ?? cause.code, prose(cause.summary), prose(cause.advice, 'advice'))),
    doubt && notice('info', 'Not known', prose(doubt)),
    !causes.length && !doubt && notice('good', 'Keeping up', prose('Nothing holds it back.')),
  )

/**
 * The top of a group's or a queue's page.
 * @template {Api.Flow} Detail
 * @param {AbortSignal} signal @param {Api.Ref} ref
 * @param {(detail: Detail) => [label: string, value: Child][]} use takes each answer, and returns more figures.
 * @param {Child} rest follows the charts, once there is an answer.
 */
export function flowPage(signal, ref, use, rest) {
  const path = pathOf(ref)
  const rates = chart('Messages a second', ['In', 'Out'], compact)
  const lag = chart('Lag', ['Messages'], compact)
  const oldest = chart('Oldest message', ['Age'], duration, 60)
  const below = h('div', { class: 'stack', hidden: true }, h('div', { class: 'columns' }, rates.element, lag.element, oldest.element), rest)
  const top = live(
    signal,
    (signal) => {
      const asked = get(signal, [...path, 'why'])
      // A group that has lost its quorum cannot be described, and then the cause is all that there is to show.
      const orNothing = async (/** @type {unknown} */ error) => ((await asked).unavailable > 0 ? null : Promise.reject(error))
      return Promise.all([get(signal, path).catch(orNothing), asked])
    },
    (/** @type {[Detail | null, Api.Why]} */ [detail, why]) => {
      below.hidden = !detail
      if (!detail) return explanation(why)
      const series = recordFlow(path, detail)
      rates.show(series.written, series.done)
      lag.show(series.lag)
      oldest.show(series.age)
      return [
        explanation(why),
        stats([['Lag', count(detail.lag)], ['Oldest', detail.lag > 0 ? duration(detail.lag_seconds) : nothing], ...use(detail)]),
      ]
    },
  )
  return [top.element, below]
}
