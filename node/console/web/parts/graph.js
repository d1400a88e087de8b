// Draws bindings from left to right: exchanges by their depth, and then queues.
import { hrefOf } from '../address.js'
import { h, svg } from '../dom.js'
import { visible } from '../format.js'

/** @typedef {{kind: 'exchange' | 'queue', vhost: string, name: string, column: number, y: number}} Box */
/** @typedef {{from: Box, to: Box, keys: string[]}} Edge */

// Two columns fit a phone, and three a laptop.
const [boxWidth, columnGap, margin] = matchMedia('(max-width: 760px)').matches ? [124, 92, 10] : [190, 190, 20]
const [boxHeight, rowHeight, bend] = [44, 58, columnGap / 3]
const deepest = 4

/** @param {string} text @param {number} most */
const cut = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text)

/** @param {Api.Binding} binding */
export const keyOf = (binding) =>
  visible(binding.key || Object.entries(binding.arguments ?? {}).map(([name, value]) => `${name}=${JSON.stringify(value)}`).join(' '))

/** Bindings with the same ends become one edge. @param {Api.Binding[]} bindings */
function connect(bindings) {
  /** @type {Box[]} */
  const boxes = []
  /** @type {Edge[]} */
  const edges = []
  /** @template T @param {T[]} all @param {(each: T) => boolean} is @param {T} fresh */
  const ensure = (all, is, fresh) => all.find(is) ?? all[all.push(fresh) - 1]
  /** @param {Box['kind']} kind @param {string} vhost @param {string} name */
  const box = (kind, vhost, name) => ensure(boxes, (b) => b.kind === kind && b.vhost === vhost && b.name === name, { kind, vhost, name, column: 0, y: 0 })
  for (const binding of bindings) {
    const [from, to] = [box('exchange', binding.vhost, binding.source), box(binding.destination_type, binding.vhost, binding.destination)]
    ensure(edges, (edge) => edge.from === from && edge.to === to, { from, to, keys: [] }).keys.push(keyOf(binding))
  }
  return { boxes, edges }
}

/** Lays them out as trees, so that each box has rows of its own and no edge of a tree crosses another. @param {Box[]} boxes @param {Edge[]} edges */
function place(boxes, edges) {
  const placed = new Set()
  let rows = 0
  /** @param {Box} box @param {number} column */
  function visit(box, column) {
    placed.add(box)
    box.column = Math.min(column, deepest)
    const first = rows
    for (const { from, to } of edges) if (from === box && !placed.has(to)) visit(to, column + 1)
    if (rows === first || column >= deepest) rows++
    box.y = margin + rowHeight * (column >= deepest ? rows - 1 : (first + rows - 1) / 2)
  }
  const roots = boxes.filter((box) => !edges.some(({ to }) => to === box))
  for (const box of [...roots, ...boxes.filter(({ kind }) => kind === 'exchange')]) if (!placed.has(box)) visit(box, 0)
  const last = Math.max(...boxes.map(({ column }) => column))
  for (const box of boxes) if (box.kind === 'queue') box.column = last
  return { width: 2 * margin + boxWidth + last * (boxWidth + columnGap), height: 2 * margin + (rows - 1) * rowHeight + boxHeight }
}

/** @param {Box} box */
const leftOf = (box) => margin + box.column * (boxWidth + columnGap)

/** @param {Edge} edge @param {Edge[]} all */
function drawEdge(edge, all) {
  const { from, to, keys } = edge
  const arriving = all.filter((other) => other.to === to).sort((a, b) => a.from.y - b.from.y)
  const [x1, y1] = [leftOf(from) + boxWidth, from.y + boxHeight / 2]
  const [x2, y2] = [leftOf(to) - 2, to.y + (boxHeight * (arriving.indexOf(edge) + 0.5)) / arriving.length + (arriving.length > 1 ? 4 : 0)]
  const forward = x2 > x1
  const under = Math.max(from.y, to.y) + boxHeight + 7
  const course = forward ? `C${x1 + bend / 2} ${y1} ${x1 + bend / 2} ${y2} ${x1 + bend} ${y2}` : `h12V${under}H${x2 - 14}V${y2}`
  const label = keys.filter(Boolean).join(', ')
  return svg(
    'g',
    { class: 'edge' },
    svg('title', {}, `${visible(from.name)} → ${visible(to.name)} ${label}`),
    svg('path', { d: `M${x1} ${y1}${course}H${x2}m-6 -4l6 4l-6 4` }),
    arriving.length <= 3 && svg('text', forward ? { x: x2 - 12, y: y2 - 5 } : { x: x1, y: under + 11 }, cut(label, (Math.max(columnGap, x2 - x1) - bend) / 6.7)),
  )
}

/** @param {Box} box @param {string} detail */
function drawBox(box, detail) {
  const [x, name] = [leftOf(box), visible(box.name)]
  const about = visible([`${detail} ${box.kind}`.trim(), box.vhost !== '/' && box.vhost].filter(Boolean).join(' in '))
  return svg(
    'a',
    { class: box.kind, href: hrefOf([`${box.kind}s`, box.vhost, box.name]), 'aria-label': `${name}, ${about}` },
    svg('title', {}, name),
    svg('rect', { x, y: box.y, width: boxWidth, height: boxHeight, rx: box.kind === 'queue' ? 6 : 22 }),
    svg('text', { x: x + 15, y: box.y + 19 }, cut(name, (boxWidth - 22) / 7.2)),
    svg('text', { class: 'kind', x: x + 15, y: box.y + 34 }, cut(about, (boxWidth - 22) / 5.8)),
  )
}

/** @param {Api.Binding[]} bindings @param {Api.Exchange[]} exchanges gives the types. */
export function graph(bindings, exchanges) {
  const { boxes, edges } = connect(bindings)
  const { width, height } = place(boxes, edges)
  /** @param {Box} box */
  const typeOf = (box) => (box.kind === 'exchange' && exchanges.find(({ vhost, name }) => vhost === box.vhost && name === box.name)?.type) || ''
  return h(
    'div',
    { class: 'scroll graph' },
    svg('svg', { width, height, role: 'group', 'aria-label': 'Graph of the bindings' }, edges.map((edge) => drawEdge(edge, edges)), boxes.map((box) => drawBox(box, typeOf(box)))),
  )
}
