// Starts the console, and shows the view that the address names.
import { currentPath } from './address.js'
import { currentLogin, logIn, logins, logOut, Refusal } from './api.js'
import { replace } from './dom.js'
import { heading } from './parts/layout.js'
import { empty } from './parts/notices.js'
import { applyTheme, shell } from './shell.js'
import { deadLetterStore, deadLetterStores } from './views/dead-letters.js'
import { exchange, exchanges } from './views/exchanges.js'
import { group, groups } from './views/groups.js'
import { loginForm } from './views/login.js'
import { overview } from './views/overview.js'
import { queue, queues } from './views/queues.js'
import { topic, topics } from './views/topics.js'

/**
 * Each * is a name, which the view is given. The signal ends when the view is left.
 * @type {Record<string, (signal: AbortSignal, ...names: string[]) => import('./dom.js').Child>}
 */
const views = {
  '/': overview,
  '/topics': topics,
  '/topics/*': topic,
  '/groups': groups,
  '/groups/*': group,
  '/queues': queues,
  '/queues/*/*': queue,
  '/exchanges': exchanges,
  '/exchanges/*/*': exchange,
  '/dead-letters': deadLetterStores,
  '/dead-letters/*/*/*': deadLetterStore,
}

const lost = () => [heading('Not found'), empty('The console has no such page', 'Choose one from the menu.')]

let visit = new AbortController()
/** @type {ReturnType<typeof shell> | null} */
let frame = null

function show() {
  if (!frame) return
  visit.abort()
  visit = new AbortController()
  const [section, ...names] = currentPath()
  const view = views[`/${section}${'/*'.repeat(names.length)}`] ?? lost
  replace(frame.main, view(visit.signal, ...names))
  frame.mark(section)
  document.title = `${frame.main.querySelector('h1')?.textContent} · Tercet`
}

function enter() {
  frame = shell(() => start(true))
  replace(document.body, frame.elements)
  show()
}

/** @param {boolean} afresh drops the ticket. @param {string} reason is for the login form. */
async function start(afresh, reason = '') {
  visit.abort()
  frame = null
  if (afresh) logOut()
  try {
    if (!currentLogin()) await logIn()
  } catch (error) {
    if (error instanceof Refusal && error.status === 401) return askForLogin(reason)
    // The views will meet any other error too, and show it.
  }
  enter()
}

/** @param {string} reason */
function askForLogin(reason) {
  document.title = 'Log in · Tercet'
  replace(document.body, loginForm(reason, enter))
  document.querySelector('input')?.focus()
}

logins.addEventListener('lapsed', () => {
  if (!frame) return
  if (currentLogin()) return start(true, 'Your login has ended.')
  visit.abort()
  frame = null
  askForLogin('')
})
addEventListener('hashchange', () => {
  show()
  scrollTo(0, 0)
  frame?.main.querySelector('h1')?.focus()
})
addEventListener('keydown', (event) => {
  const search = document.querySelector('input[type=search]')
  if (event.key !== '/' || event.target instanceof HTMLInputElement || !(search instanceof HTMLElement)) return
  event.preventDefault()
  search.focus()
})
applyTheme()
start(false)
