// What is shown in place of data, or above it: loading, nothing, errors and findings.
import { Refusal } from '../api.js'
import { h } from '../dom.js'
import { sentence, visible } from '../format.js'
import { icon } from './icons.js'

/** @import { Child, Children } from '../dom.js' */
/** @typedef {'good' | 'warn' | 'bad' | 'info'} Tone */

/** @type {Record<Api.Health, Tone>} */
export const toneOf = { healthy: 'good', degraded: 'warn', failing: 'bad' }

export const loading = () => h('div', { class: 'loading', role: 'status', 'aria-label': 'Loading' }, h('i'), h('i'), h('i'))

/** @param {string} title @param {Child} hint */
export const empty = (title, hint = '') => h('div', { class: 'empty' }, icon('empty'), h('strong', {}, title), h('p', {}, hint))

/** @param {Child} text @param {Tone | ''} tone */
export const badge = (text, tone = '') => h('span', { class: `badge ${tone}` }, text)

/** @param {Tone} tone @param {Child} title @param {Children} details */
export const notice = (tone, title, ...details) =>
  h('div', { class: `notice ${tone}` }, icon(tone), h('div', {}, h('strong', {}, title), details))

/** Sets the API's `commands` as code. @param {string | undefined} text @param {string} kind */
export const prose = (text, kind = '') =>
  text && h('p', { class: kind }, visible(sentence(text)).split(/`(tercet [^`]*|--[^`]*)`/).map((part, at) => (at % 2 ? h('code', {}, part) : part)))

/** @type {Record<number, string>} */
const titles = { 0: 'No connection', 400: 'That cannot be done', 403: 'You may not do this', 404: 'Not found', 421: 'Unknown host name' }

/** @param {unknown} error @param {() => unknown} [retry] */
export function failure(error, retry, detail = '') {
  const title = (error instanceof Refusal && titles[error.status]) || 'That did not work'
  const element = notice('bad', title, prose(error instanceof Error ? error.message : String(error)), prose(detail))
  element.setAttribute('role', 'alert')
  if (retry) element.append(h('button', { type: 'button', onclick: retry }, 'Try again'))
  return element
}
