// Tables, and their pages.
import { h, patch } from '../dom.js'
import { count } from '../format.js'
import { icon } from './icons.js'
import { loading } from './notices.js'

/** @import { Child } from '../dom.js' */
/**
 * A column's style may have "number", and "wide" if a phone leaves it out. Sort is the API's name for its order.
 * @template Row
 * @typedef {[title: string, cell: (row: Row) => Child, style?: string, sort?: string]} Column
 */

export const pageSize = 50

/** @template Row @param {Column<Row>[]} columns @param {Row[]} rows @param {{by: string, choose: (by: string) => void}} [order] */
export function table(columns, rows, order) {
  const heads = columns.map(([title, , style, sort]) => {
    const sorted = order && sort === order.by
    return h(
      'th',
      { scope: 'col', class: style, 'aria-sort': sorted && (sort === 'name' ? 'ascending' : 'descending') },
      order && sort ? h('button', { title: `Sort by ${sort}`, onclick: () => order.choose(sort) }, title, icon('down')) : title,
    )
  })
  const lines = rows.map((row) => h('tr', {}, columns.map(([, cell, style]) => h('td', { class: style }, cell(row)))))
  return h('div', { class: 'scroll' }, h('table', {}, h('thead', {}, h('tr', {}, heads)), h('tbody', {}, lines)))
}

/** @param {number} offset @param {number} total @param {(offset: number) => void} go */
export function pager(offset, total, go) {
  /** A disabled button would lose the focus. @param {string} label @param {'previous' | 'next'} picture @param {number} to */
  const step = (label, picture, to) => {
    const possible = to > -pageSize && to < total
    return h('button', { 'aria-label': label, 'aria-disabled': String(!possible), onclick: () => possible && go(Math.max(0, to)) }, icon(picture))
  }
  return h(
    'div',
    { class: 'pager' },
    h('span', { role: 'status' }, `${count(offset + 1)}–${count(Math.min(total, offset + pageSize))} of ${count(total)}`),
    total > pageSize && [step('Previous page', 'previous', offset - pageSize), step('Next page', 'next', offset + pageSize)],
  )
}

/** Is for rows that all come in one answer. @template Row @param {Column<Row>[]} columns @param {() => Child} ifEmpty */
export function pagedTable(columns, ifEmpty) {
  const element = h('div', {}, loading())
  let offset = 0

  /** @param {Row[]} rows */
  function show(rows) {
    if (offset >= rows.length) offset = 0
    const pages = pager(offset, rows.length, (to) => {
      offset = to
      show(rows)
    })
    patch(element, rows.length ? [table(columns, rows.slice(offset, offset + pageSize)), rows.length > pageSize && pages] : ifEmpty())
  }
  return { element, show }
}
