// The frame around every view: the menu, and the switches for updates, the theme and the login.
import { hrefOf } from './address.js'
import { currentLogin } from './api.js'
import { h, patch } from './dom.js'
import { updates } from './live.js'
import { icon } from './parts/icons.js'

const themeKey = 'tercet.theme'

/** @type {[path: string, label: string, icon: import('./parts/icons.js').Icon][]} */
const sections = [
  ['', 'Overview', 'overview'],
  ['topics', 'Topics', 'topic'],
  ['groups', 'Groups', 'group'],
  ['queues', 'Queues', 'queue'],
  ['exchanges', 'Exchanges', 'exchange'],
  ['dead-letters', 'Dead letters', 'dead'],
]

const systemTheme = () => (matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light')
const otherTheme = () => ((localStorage.getItem(themeKey) ?? systemTheme()) === 'dark' ? 'light' : 'dark')

export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(themeKey) ?? ''
}

/** To switch back to the system's theme is to follow the system again. */
function switchTheme() {
  if (otherTheme() === systemTheme()) localStorage.removeItem(themeKey)
  else localStorage.setItem(themeKey, otherTheme())
  applyTheme()
}

/** @param {() => void} leave logs out. */
export function shell(leave) {
  const main = h('main', { class: 'stack' })
  const switches = h('div', { class: 'switches' })
  const links = sections.map(([path, label, picture]) => h('a', { href: hrefOf([path]) }, icon(picture), h('span', {}, label)))

  /** @param {import('./parts/icons.js').Icon} picture @param {string} label @param {() => unknown} act */
  const button = (picture, label, act) =>
    h('button', { title: label, onclick: () => [act(), drawSwitches()] }, icon(picture), h('span', {}, label))

  function drawSwitches() {
    const login = currentLogin()
    switches.classList.toggle('paused', updates.paused)
    patch(
      switches,
      button(updates.paused ? 'play' : 'pause', updates.paused ? 'Resume updates' : 'Pause updates', () => (updates.paused = !updates.paused)),
      button(otherTheme(), `Use the ${otherTheme()} theme`, switchTheme),
      login && button('leave', `Log out ${login.user}`, leave),
    )
  }
  drawSwitches()

  return {
    main,
    elements: [
      h('button', { class: 'skip', onclick: () => main.querySelector('h1')?.focus() }, 'Skip to the content'),
      h('header', { class: 'side' }, brand(), h('nav', { 'aria-label': 'Sections' }, links), switches),
      main,
    ],
    /** @param {string} section */
    mark: (section) => links.forEach((link, at) => link.setAttribute('aria-current', sections[at][0] === section ? 'page' : 'false')),
  }
}

export const brand = () => h('div', { class: 'brand' }, h('img', { src: 'console/icon.svg', alt: '', width: 28, height: 28 }), 'Tercet')
