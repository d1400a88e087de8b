// The queues and topics that collect dead letters, and the letters in one.
import { get } from '../api.js'
import { h } from '../dom.js'
import { count, sentence, visible } from '../format.js'
import { gaps } from '../parts/flow.js'
import { icon } from '../parts/icons.js'
import { card, facts, field, form, heading, input, link, linkTo } from '../parts/layout.js'
import { list } from '../parts/list.js'
import { maxBody, messageList, messageRow, messagesPerPage } from '../parts/messages.js'
import { badge, empty } from '../parts/notices.js'
import { replay } from '../parts/replay.js'
import { table } from '../parts/table.js'

/** @type {import('../parts/table.js').Column<Api.DeadLetterStore>[]} */
const storeColumns = [
  ['Name', (row) => [link(['dead-letters', row.kind, row.vhost ?? '', row.name], row.name, row.vhost), gaps(row)]],
  ['Kind', (row) => sentence(row.kind)],
  ['Dead letters', (row) => (row.messages > 0 ? badge(count(row.messages), 'warn') : count(row.messages)), 'number'],
]

const filterLabels = { contains: 'Body contains', key: 'Key', origin: 'Origin', reason: 'Reason' }

/** @param {AbortSignal} signal */
export const deadLetterStores = (signal) => [
  heading('Dead letters', 'Messages that were rejected, expired or retried too often.'),
  card('', '', list(signal, {
    path: 'dead-letters',
    field: 'stores',
    noun: 'dead-letter queues or topics',
    hint: 'A queue is listed when a dead-letter exchange leads to it, and a topic when a RocketMQ group gives up on a message.',
    draw: (/** @type {Api.DeadLetterStore[]} */ rows) => table(storeColumns, rows),
  })),
]

/** @param {AbortSignal} signal @param {string} kind @param {string} vhost @param {string} name */
export function deadLetterStore(signal, kind, vhost, name) {
  const store = { kind, vhost, name }
  const inputs = Object.entries(filterLabels).map(([field, label]) => ({ field, label, control: input() }))
  /** @type {Record<string, string>} */
  let filter = {}

  function applyFilter() {
    filter = Object.fromEntries(inputs.filter(({ control }) => control.value).map(({ field, control }) => [field, control.value]))
    letters.reload()
  }

  function replayAll() {
    applyFilter()
    const terms = inputs.filter(({ field }) => filter[field]).map(({ field, label }) => `${label.toLowerCase()} “${visible(filter[field])}”`)
    const which = `Every dead letter in ${visible(name)}${terms.length ? ` with ${terms.join(' and ')}` : ''}`
    const consequence = `${which} goes back to where it died, even those not shown here. You can stop at any time.`
    replay(signal, { ...store, ...filter }, terms.length ? 'Replay all that match?' : 'Replay all dead letters?', consequence, letters.reload)
  }

  /** @param {Api.DeadLetter} letter */
  function row({ message, origin, reason, deaths }) {
    const { partition, offset } = message
    const replayOne = () =>
      replay(signal, { ...store, partition, offset }, 'Replay this message?', `It goes back to the ${origin?.kind} ${visible(origin?.name ?? '')}, and is delivered again.`, letters.reload)
    return messageRow(message, reason && badge(visible(reason), 'warn'), () => [
      h('h3', {}, 'Death'),
      facts([['Origin', origin ? linkTo(origin) : 'Not known, so it cannot be replayed'], ['Reason', visible(reason)], ['Times', count(deaths)]]),
      origin && h('button', { class: 'primary', onclick: replayOne }, icon('replay'), 'Replay this message'),
    ])
  }

  const letters = messageList(
    signal,
    async (signal, cursor) => {
      /** @type {Api.Cursor & {dead_letters: Api.DeadLetter[]}} */
      const page = await get(signal, ['dead-letters', 'messages'], { ...store, ...filter, cursor, limit: messagesPerPage, max_body: maxBody })
      return { ...page, rows: page.dead_letters.map(row) }
    },
    () => empty('No dead letters', Object.keys(filter).length ? 'None matches the filter.' : 'Nothing here waits to be replayed.'),
  )
  const controls = form(
    applyFilter,
    inputs.map(({ label, control }) => field(label, control)),
    h('button', {}, 'Filter'),
    h('button', { type: 'button', class: 'primary aside', onclick: replayAll }, icon('replay'), 'Replay all…'),
  )
  return [heading(name, `Dead-letter ${visible(kind)}${vhost && ` in the vhost ${visible(vhost)}`}`, ['Dead letters', 'dead-letters']), card('', '', controls, letters.element)]
}
