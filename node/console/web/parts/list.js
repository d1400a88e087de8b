// A live list that the node searches, sorts and cuts into pages, so its length does not matter.
import { parameter, remember } from '../address.js'
import { get } from '../api.js'
import { h } from '../dom.js'
import { visible } from '../format.js'
import { live } from '../live.js'
import { icon } from './icons.js'
import { input } from './layout.js'
import { empty, notice, prose } from './notices.js'
import { pager, pageSize } from './table.js'

/** @import { Child } from '../dom.js' */

const typingPause = 150

/**
 * @template Row
 * @param {AbortSignal} signal
 * @param {object} list
 * @param {string} list.path is below /api/v1.
 * @param {string} [list.field] has the rows, if the path's name does not.
 * @param {string} list.noun is plural.
 * @param {Child} list.hint says how to get the first row.
 * @param {import('../api.js').Parameters} [list.fixed] goes with every request.
 * @param {(rows: Row[], order: {by: string, choose: (by: string) => void}) => Child} list.draw
 */
export function list(signal, { path, field = path, noun, hint, fixed, draw }) {
  const page = { match: parameter('match'), sort: parameter('sort'), offset: Math.max(0, parseInt(parameter('offset')) || 0) }
  let typing = 0

  /** @param {Partial<typeof page>} changes */
  function change(changes) {
    if (signal.aborted) return
    Object.assign(page, { offset: 0 }, changes)
    remember({ ...page, offset: page.offset || '' })
    rows.refresh()
  }

  const search = input({ type: 'search', placeholder: `Search ${noun}`, 'aria-label': `Search ${noun}`, value: page.match })
  search.oninput = () => {
    clearTimeout(typing)
    typing = setTimeout(() => change({ match: search.value }), typingPause)
  }

  const rows = live(
    signal,
    (signal) => get(signal, [path], { ...page, ...fixed, limit: pageSize }),
    (answer) => {
      if (page.offset > 0 && page.offset >= answer.total) queueMicrotask(() => change({}))
      const none = page.match ? empty(`No ${noun} match “${visible(page.match)}”`, 'Any part of a name will do.') : empty(`No ${noun}`, hint)
      return h(
        'div',
        {},
        answer.incomplete && notice('warn', 'Some may be missing', prose(answer.incomplete)),
        answer[field].length
          ? [draw(answer[field], { by: page.sort || 'name', choose: (sort) => change({ sort }) }), pager(page.offset, answer.total, (offset) => change({ offset }))]
          : none,
      )
    },
  )
  return [!fixed?.match && h('div', { class: 'search' }, icon('search'), search, h('kbd', { 'aria-hidden': 'true' }, '/')), rows.element]
}
