// A list of messages that grows by pages, in which each opens to show all of it.
import { h, replace } from '../dom.js'
import { bytes, moment, plural, visible } from '../format.js'
import { icon } from './icons.js'
import { facts } from './layout.js'
import { failure, loading } from './notices.js'
import { oneLine, payload } from './payload.js'

/** @import { Child } from '../dom.js' */

export const messagesPerPage = 25
export const maxBody = 64 << 10

/** @param {Api.Message} message @param {Child} tag goes before the body's first line. @param {() => Child} more goes above the details. */
export function messageRow(message, tag, more) {
  const summary = h(
    'summary',
    {},
    icon('next'),
    h('span', { class: 'place' }, `${message.partition} / ${message.offset}`),
    h('span', { class: 'time' }, moment(message.stored_at || message.time)),
    h('span', { class: 'key' }, oneLine(message.key, 100)),
    h('span', { class: 'preview' }, tag, oneLine(message.body, 200)),
    h('span', { class: 'size' }, bytes(message.size)),
  )
  const row = h('details', { class: 'message' }, summary)
  row.addEventListener('toggle', () => row.append(opened(message, more())), { once: true })
  return row
}

/** @param {Api.Message} message @param {Child} more */
function opened(message, more) {
  const { text = '', base64 } = message.body ?? {}
  const shown = base64 ? atob(base64).length : new TextEncoder().encode(text).length
  return h(
    'div',
    { class: 'opened' },
    h(
      'div',
      {},
      h('h3', {}, 'Body'),
      payload(message.body),
      shown < message.size && h('p', { class: 'muted' }, `This is the first ${bytes(shown)} of ${bytes(message.size)}. The tercet command reads all of it.`),
    ),
    h(
      'div',
      {},
      more,
      h('h3', {}, 'Details'),
      facts([['Key', oneLine(message.key, maxBody)], ['Id', oneLine(message.id ? { text: message.id } : null)], ['Written', moment(message.time)], ['Stored', moment(message.stored_at)]]),
    ),
    message.headers.length > 0 &&
      h('div', {}, h('h3', {}, 'Headers'), facts(message.headers.map(({ name, value }) => [visible(name), oneLine(value, maxBody)]))),
  )
}

/**
 * @param {AbortSignal} signal
 * @param {(signal: AbortSignal, cursor: string) => Promise<Api.Cursor & {rows: HTMLElement[]}>} load
 * @param {() => Child} ifEmpty
 */
export function messageList(signal, load, ifEmpty) {
  const titles = Object.entries({ place: 'Partition / offset', time: 'Stored', key: 'Key', preview: 'Body', size: 'Size' })
  const head = h('div', { class: 'message-head', 'aria-hidden': 'true', hidden: true }, h('span'), titles.map(([kind, title]) => h('span', { class: kind }, title)))
  const [rows, foot] = [h('div'), h('div')]
  let latest = new AbortController()

  async function extend(cursor = '') {
    latest.abort()
    latest = new AbortController()
    const wanted = AbortSignal.any([signal, latest.signal])
    if (!cursor) replace(rows)
    replace(foot, loading())
    try {
      const page = await load(wanted, cursor)
      if (wanted.aborted) return
      rows.append(...page.rows)
      if (cursor) page.rows[0]?.querySelector('summary')?.focus()
      const more = page.more && h('button', { onclick: () => extend(page.cursor) }, 'Load more')
      const shown = rows.childElementCount
      replace(foot, shown || more ? h('div', { class: 'pager' }, h('span', { role: 'status' }, plural(shown, 'message')), more) : ifEmpty())
    } catch (error) {
      if (wanted.aborted) return
      replace(foot, failure(error, () => extend(cursor)))
    }
    head.hidden = !rows.childElementCount
  }

  extend()
  return { element: h('div', {}, head, rows, foot), reload: () => extend() }
}
