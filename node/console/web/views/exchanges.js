// Exchanges and their bindings, as a graph and as tables, and where a key would go.
import { get, post } from '../api.js'
import { h, replace } from '../dom.js'
import { count, nothing, plural, sentence, visible } from '../format.js'
import { graph, keyOf } from '../parts/graph.js'
import { card, field, form, heading, input, link, linkTo, tabs } from '../parts/layout.js'
import { list } from '../parts/list.js'
import { badge, failure, notice, prose } from '../parts/notices.js'
import { table } from '../parts/table.js'

/** @import { Column } from '../parts/table.js' */

const maxTypesKnown = 1000

/** @param {string} vhost @param {string} name */
const exchangeLink = (vhost, name) => link(['exchanges', vhost, name || 'amq.default'], name || 'amq.default', vhost)

/** @type {Column<Api.Exchange>[]} */
const exchangeColumns = [
  ['Name', (row) => exchangeLink(row.vhost, row.name)],
  ['Type', (row) => visible(row.type)],
  ['Features', (row) => [row.durable && badge('Durable'), row.auto_delete && badge('Auto-delete'), row.internal && badge('Internal'), row.delays && badge('Delays')], 'wide'],
  ['Alternate', (row) => (row.alternate ? exchangeLink(row.vhost, row.alternate) : nothing), 'wide'],
  ['Bindings', (row) => count(row.bindings), 'number'],
]

/** @type {Column<Api.Binding>[]} */
const bindingColumns = [
  ['From', (row) => exchangeLink(row.vhost, row.source)],
  ['Key', (row) => (keyOf(row) ? h('code', {}, keyOf(row)) : nothing)],
  ['To', (row) => link([`${row.destination_type}s`, row.vhost, row.destination], row.destination)],
  ['Kind', (row) => sentence(row.destination_type), 'wide'],
]

/** @param {import('../api.js').Parameters} [fixed] narrows the bindings. */
function bindingPanes(fixed) {
  const bindings = { path: 'bindings', noun: 'bindings', hint: 'A binding appears when an AMQP client binds a queue to an exchange.', fixed }
  return {
    /** @param {AbortSignal} signal */
    Graph(signal) {
      /** @type {Api.Exchange[]} */
      let known = []
      // The types are a nicety, and the list shows any error.
      get(signal, ['exchanges'], { vhost: fixed?.vhost, limit: maxTypesKnown }).then(({ exchanges }) => (known = exchanges), () => {})
      return list(signal, { ...bindings, draw: (/** @type {Api.Binding[]} */ rows) => graph(rows, known) })
    },
    /** @param {AbortSignal} signal */
    Bindings: (signal) => list(signal, { ...bindings, draw: (/** @type {Api.Binding[]} */ rows) => table(bindingColumns, rows) }),
  }
}

/** @param {AbortSignal} signal */
export const exchanges = (signal) => [
  heading('Exchanges', 'How AMQP messages find their queues. Choose an exchange to try a key.'),
  tabs(signal, {
    ...bindingPanes(),
    Exchanges: (signal) =>
      list(signal, { path: 'exchanges', noun: 'exchanges', hint: '', draw: (/** @type {Api.Exchange[]} */ rows) => table(exchangeColumns, rows) }),
  }),
]

/** @param {AbortSignal} signal @param {string} vhost @param {string} name */
export function exchange(signal, vhost, name) {
  const key = input()
  const headers = input({ placeholder: 'a=1, b=2', pattern: '[^=,]+=[^,]*(,[^=,]+=[^,]*)*' })
  const outcome = h('div', { class: 'slot', role: 'status' })

  async function route() {
    const pairs = [...headers.value.matchAll(/([^=,]+)=([^,]*)/g)].map(([, name, value]) => [name.trim(), value.trim()])
    try {
      /** @type {Api.Route} */
      const { destinations, hidden, notes } = await post(['exchanges', vhost, name, 'route'], { key: key.value, headers: Object.fromEntries(pairs) })
      const reached = destinations.length + hidden
      const details = [
        h('p', {}, destinations.map((ref, at) => [at > 0 && ', ', linkTo(ref)])),
        hidden > 0 && prose(`You may not see ${count(hidden)} of them.`),
        notes.map((note) => prose(note)),
      ]
      replace(outcome, reached ? notice('good', `It would reach ${plural(reached, 'destination')}`, details) : notice('warn', 'It would go nowhere', details))
    } catch (error) {
      replace(outcome, failure(error))
    }
  }

  return [
    heading(name, `Exchange in the vhost ${visible(vhost)}`, ['Exchanges', 'exchanges']),
    card('Where would a message go?', '', form(route, field('Routing key', key), field('Headers', headers), h('button', {}, 'Try it'), h('span', { class: 'muted aside' }, 'Nothing is sent.')), outcome),
    tabs(signal, bindingPanes({ vhost, match: name })),
  ]
}
