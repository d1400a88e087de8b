// The blocks that pages are made of.
import { hrefOf, parameter, remember } from '../address.js'
import { pathOf } from '../api.js'
import { h, replace } from '../dom.js'
import { visible } from '../format.js'
import { icon } from './icons.js'

/** @import { Attributes, Child, Children } from '../dom.js' */

/** @param {string} title @param {Child} about @param {[label: string, path: string]} [parent] */
export const heading = (title, about = '', parent) =>
  h(
    'div',
    { class: 'heading' },
    parent && h('a', { class: 'parent', href: hrefOf([parent[1]]) }, icon('previous'), parent[0]),
    h('h1', { tabindex: -1 }, visible(title)),
    h('div', { class: 'about' }, about),
  )

/** @param {Child} title @param {Child} aside @param {Children} content */
export const card = (title, aside, ...content) =>
  h('section', { class: 'card' }, title && h('div', { class: 'bar' }, h('h2', {}, title), aside), content)

/** @param {[label: string, value: Child][]} figures */
export const stats = (figures) =>
  h('dl', { class: 'stats' }, figures.map(([label, value]) => h('div', {}, h('dt', {}, label), h('dd', {}, value))))

/** @param {[label: string, value: Child][]} pairs */
export const facts = (pairs) => h('dl', { class: 'facts' }, pairs.map(([label, value]) => [h('dt', {}, label), h('dd', {}, value)]))

/** @param {string[]} path @param {string} name @param {string} [vhost] is shown unless it is the default. */
export const link = (path, name, vhost = '/') => [
  h('a', { class: 'name', href: hrefOf(path) }, visible(name)),
  vhost !== '/' && vhost !== '' && h('span', { class: 'vhost' }, visible(vhost)),
]

/** @param {Api.Ref} ref */
export const linkTo = (ref) => link(pathOf(ref), ref.name, ref.vhost)

/** @param {string} label @param {HTMLElement} control */
export const field = (label, control) => h('label', { class: 'field' }, h('span', {}, label), control)

/** @param {Attributes} attributes */
export const input = (attributes = {}) => h('input', { autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false', ...attributes })

/** @param {() => unknown} submit @param {Children} content */
export function form(submit, ...content) {
  const element = h('form', { class: 'controls' }, content)
  element.onsubmit = (event) => {
    event.preventDefault()
    submit()
  }
  return element
}

/**
 * Makes a pane when it is chosen, and ends its signal when another is.
 * @param {AbortSignal} signal @param {Record<string, (signal: AbortSignal) => Child>} panes
 */
export function tabs(signal, panes) {
  const names = Object.keys(panes)
  const pane = h('div', { role: 'tabpanel' })
  const buttons = names.map((name) => h('button', { role: 'tab', onclick: () => choose(name) }, name))
  let shown = new AbortController()

  /** @param {string} name */
  function choose(name) {
    shown.abort()
    shown = new AbortController()
    remember({ tab: name === names[0] ? '' : name })
    buttons.forEach((button, at) => {
      button.setAttribute('aria-selected', String(names[at] === name))
      button.tabIndex = names[at] === name ? 0 : -1
    })
    pane.setAttribute('aria-label', name)
    replace(pane, panes[name](AbortSignal.any([signal, shown.signal])))
  }

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    const step = { ArrowRight: 1, ArrowLeft: names.length - 1 }[event.key]
    if (!step) return
    const next = buttons[(buttons.findIndex((button) => button === event.target) + step) % names.length]
    next.focus()
    next.click()
  }

  choose(names.find((name) => name === parameter('tab')) ?? names[0])
  return h('section', { class: 'card' }, h('div', { role: 'tablist', onkeydown }, buttons), pane)
}
