// Line charts of the last few minutes.
import { h, patch, svg } from '../dom.js'
import { clock, nothing } from '../format.js'

/** @import { Sample } from '../series.js' */

const shortestSpan = 20_000

/** A line breaks where nothing was measured for so long. */
const longestGap = 30_000

/** The top of an axis, whose half is a round number too. @param {number} most @param {number} base is 10, 2 for bytes, or 60 for seconds. */
function ceiling(most, base) {
  const unit = base ** Math.floor(Math.log(Math.max(most, 2)) / Math.log(base))
  return unit * ([2, 3, 4, 6, 8, 10, 20, 30, 40].find((step) => step * unit >= most) ?? 60)
}

/** Is in a box of 100 by 100. @param {Sample[]} samples @param {number} from @param {number} to @param {number} top */
function trace(samples, from, to, top) {
  /** @type {string[][][]} */
  const runs = []
  samples.forEach(({ at, value }, index) => {
    if (!index || at - samples[index - 1].at > longestGap) runs.push([])
    runs[runs.length - 1].push([(100 * (at - from)) / (to - from), 100 - (100 * value) / top].map((n) => n.toFixed(2)))
  })
  return runs.map((points) => {
    const line = `M${points.join('L')}h0`
    return [svg('path', { class: 'area', d: `${line}V100H${points[0][0]}z` }), svg('path', { class: 'line', d: line })]
  })
}

const stretched = { viewBox: '0 0 100 100', preserveAspectRatio: 'none' }

/** @param {Sample[]} series */
export function sparkline(series) {
  const samples = series.slice(-30)
  const top = Math.max(...samples.map((sample) => sample.value))
  const drawn = samples.length > 1 && top > 0 && trace(samples, samples[0].at, samples[samples.length - 1].at + 1, top)
  return svg('svg', { class: 'spark series-0', 'aria-hidden': 'true', ...stretched }, drawn)
}

/**
 * The legend has the latest values, or those under the pointer.
 * @param {string} title @param {string[]} labels @param {(value: number) => string} format
 */
export function chart(title, labels, format, base = 10) {
  const legend = h('div', { class: 'legend' })
  const plot = h('div', { class: 'plot', role: 'img' })
  /** @type {Sample[][]} */
  let series = labels.map(() => [])
  /** From 0 to 1. @type {number | null} */
  let pointer = null

  function draw() {
    const all = series.flat()
    const to = all.length ? Math.max(...all.map(({ at }) => at)) : Date.now()
    const from = Math.min(to - shortestSpan, ...all.map(({ at }) => at))
    const most = Math.max(0, ...all.map(({ value }) => value))
    const top = ceiling(most, base)
    const aim = from + (pointer ?? 1) * (to - from)
    const read = series.map((samples) => samples.toSorted((a, b) => Math.abs(a.at - aim) - Math.abs(b.at - aim)).at(0))
    const cursor = pointer !== null && read[0]

    plot.setAttribute('aria-label', `${title} since ${clock(from)}: at most ${format(most)}`)
    patch(
      legend,
      cursor && h('span', {}, clock(cursor.at)),
      labels.map((label, at) => h('span', { class: `series-${at}` }, h('i'), label, h('b', {}, read[at] ? format(read[at].value) : nothing))),
    )
    patch(
      plot,
      h('div', { class: 'y' }, [top, top / 2, 0].map((value) => h('span', {}, format(value)))),
      svg(
        'svg',
        stretched,
        svg('path', { class: 'grid', d: 'M0 0H100M0 50H100M0 100H100' }),
        series.map((samples, at) => svg('g', { class: `series-${at}` }, trace(samples, from, to, top))),
        cursor && svg('path', { class: 'cursor', d: `M${(100 * (cursor.at - from)) / (to - from)} 0V100` }),
      ),
      h('div', { class: 'x' }, [from, (from + to) / 2, to].map((at) => h('span', {}, clock(at)))),
      series[0].length < 2 && h('div', { class: 'waiting' }, 'Waiting for figures…'),
    )
  }

  plot.onpointermove = plot.onpointerleave = (event) => {
    const box = plot.children[1].getBoundingClientRect()
    pointer = event.type === 'pointerleave' ? null : (event.clientX - box.left) / box.width
    draw()
  }
  draw()
  return {
    element: h('section', { class: 'card chart' }, h('div', { class: 'bar' }, h('h2', {}, title), legend), plot),
    /** @param {Sample[][]} latest has a series for each label. */
    show(...latest) {
      series = latest
      draw()
    },
  }
}
