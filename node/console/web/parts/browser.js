// Browses a topic or a queue, and traces its messages. It consumes nothing.
import { get, pathOf } from '../api.js'
import { h, replace } from '../dom.js'
import { field, form, input, linkTo } from './layout.js'
import { maxBody, messageList, messageRow, messagesPerPage } from './messages.js'
import { badge, empty, failure, loading, prose } from './notices.js'

/** @type {Record<string, import('./notices.js').Tone>} */
const fateTones = { waiting: 'info', held: 'warn', done: 'good', 'dead-lettered': 'bad' }

/** @type {Record<string, [label: string, asks?: string, type?: string]>} */
const choices = {
  newest: ['Newest'],
  oldest: ['Oldest'],
  offset: ['From an offset', 'Offset', 'number'],
  time: ['From a time', 'Time', 'datetime-local'],
  key: ['With a key', 'Key', 'text'],
  id: ['With an id', 'Id', 'text'],
}

/** What each reader has done with a message. @param {AbortSignal} signal @param {Api.Ref} ref @param {Api.Message} message */
function fates(signal, ref, { partition, offset }) {
  const element = h('div', { class: 'fates' }, loading())
  get(signal, ['trace'], { ...ref, partition, offset }).then(
    (/** @type {Api.Trace} */ { found, incomplete }) => {
      const lines = found.flatMap(({ fates }) => fates).map((fate) => h('div', {}, linkTo(fate), badge(fate.state, fateTones[fate.state]), prose(fate.detail, 'muted')))
      replace(element, lines.length ? lines : prose('No group or queue reads it.', 'muted'), prose(incomplete, 'muted'))
    },
    (error) => replace(element, failure(error)),
  )
  return [h('h3', {}, 'Readers'), element]
}

/** @param {AbortSignal} signal @param {Api.Ref} ref */
export function browser(signal, ref) {
  const offered = Object.entries(choices).filter(([choice]) => ref.kind === 'topic' || ['oldest', 'key', 'id'].includes(choice))
  const choice = h('select', {}, offered.map(([value, [label]]) => h('option', { value }, label)))
  const [value, partition] = [input({ min: 0 }), input({ type: 'number', min: 0, placeholder: 'All' })]
  const asked = h('div', { class: 'slot' })
  const caveat = h('div', { class: 'slot caveat' })
  const question = () => ({ by: choice.value, text: value.value, partition: partition.value && partition.valueAsNumber })
  let chosen = question()

  choice.onchange = () => {
    const [, asks, type = 'text'] = choices[choice.value]
    Object.assign(value, { value: '', type, required: true })
    replace(asked, asks && field(asks, value))
    if (!asks) controls.requestSubmit()
  }

  /** @param {AbortSignal} signal @param {string} cursor @returns {Promise<Api.Cursor & {messages: Api.Message[]}>} */
  async function read(signal, cursor) {
    const { by, text, partition } = chosen
    replace(caveat)
    if (by === 'key' || by === 'id') {
      /** @type {Api.Trace} */
      const { found, incomplete } = await get(signal, ['trace'], { ...ref, [by]: text })
      replace(caveat, prose(incomplete, 'muted'))
      return { messages: found.map(({ message }) => message).filter((m) => partition === '' || m.partition === partition), cursor: '', more: false }
    }
    const start = cursor ? { cursor } : { newest: { last: true }, offset: { offset: Number(text) }, time: { time: Date.parse(text) } }[by]
    const page = await get(signal, [...pathOf(ref), 'messages'], { ...start, partition, limit: messagesPerPage, max_body: maxBody })
    replace(caveat, prose(page.incomplete, 'muted'))
    return by === 'newest' ? { ...page, messages: page.messages.toReversed(), more: false } : page
  }

  const list = messageList(
    signal,
    async (wanted, cursor) => {
      const page = await read(wanted, cursor)
      return { ...page, rows: page.messages.map((message) => messageRow(message, '', () => fates(signal, ref, message))) }
    },
    () => empty('No messages', choices[chosen.by][1] ? 'None matches what you asked for.' : `This ${ref.kind} holds none now.`),
  )
  const controls = form(
    () => {
      chosen = question()
      list.reload()
    },
    field('Show', choice),
    asked,
    ref.kind === 'topic' && field('Partition', partition),
    h('button', {}, 'Load'),
    h('span', { class: 'muted aside' }, 'Reading here consumes nothing.'),
  )
  return [controls, caveat, list.element]
}
