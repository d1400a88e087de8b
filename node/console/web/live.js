// Keeps part of a page up to date, and shows its loading and its errors.
import { Refusal } from './api.js'
import { h, patch } from './dom.js'
import { clock } from './format.js'
import { failure, loading } from './parts/notices.js'

const interval = 2000

/** A slow answer is followed by a rest so many times as long, which keeps an open console cheap for a large cluster. */
const restFactor = 5

export const updates = { paused: false }

/** Asking again would not help, and each refusal goes to the audit log. @param {unknown} error */
export const isFinal = (error) => error instanceof Refusal && error.status >= 400 && error.status < 500 && error.status !== 429

/**
 * Loads and draws until the signal ends it. After an error it keeps what it last drew, and says how old that is.
 * @template T
 * @param {AbortSignal} signal
 * @param {(signal: AbortSignal) => Promise<T>} load
 * @param {(answer: T) => import('./dom.js').Child} draw
 */
export function live(signal, load, draw) {
  const notice = h('div', { class: 'slot' })
  const content = h('div', { class: 'stack' }, loading())
  let timer = 0
  let drawnAt = 0
  let latest = new AbortController()

  async function refresh() {
    clearTimeout(timer)
    latest.abort()
    latest = new AbortController()
    const wanted = AbortSignal.any([signal, latest.signal])
    const began = performance.now()
    try {
      const answer = await load(wanted)
      if (wanted.aborted) return
      patch(content, draw(answer))
      patch(notice)
      drawnAt = Date.now()
    } catch (error) {
      if (wanted.aborted) return
      if (!drawnAt) patch(content)
      patch(notice, failure(error, refresh, drawnAt ? `What is shown is from ${clock(drawnAt)}.` : ''))
      if (isFinal(error)) return
    }
    timer = setTimeout(tick, Math.max(interval, restFactor * (performance.now() - began)))
  }

  function tick() {
    if (signal.aborted) return
    if (updates.paused || document.hidden) timer = setTimeout(tick, interval / 4)
    else refresh()
  }

  queueMicrotask(refresh)
  return { element: h('div', { class: 'stack' }, notice, content), refresh }
}
