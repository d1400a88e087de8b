// Calls /api/v1, and keeps the ticket that stands for a login.

/** @typedef {Record<string, string | number | boolean | undefined>} Parameters */

const timeout = 30_000
const ticketKey = 'tercet.ticket'

/** The status is 0 if there was no answer. */
export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message)
    this.status = status
  }
}

/** Fires "lapsed" when the API wants a login. */
export const logins = new EventTarget()

/** A cookie would also go to every other port of the host. @returns {Api.Ticket | null} */
export const currentLogin = () => JSON.parse(localStorage.getItem(ticketKey) ?? 'null')

export const logOut = () => localStorage.removeItem(ticketKey)

/** With no name it asks what the browser gets as it is, by a certificate or as nobody. */
export async function logIn(name = '', password = '') {
  const basic = btoa(String.fromCharCode(...new TextEncoder().encode(`${name}:${password}`)))
  /** @type {Api.Ticket} */
  const login = await send('ticket', name ? `Basic ${basic}` : '', { method: 'POST' })
  if (login.ticket) localStorage.setItem(ticketKey, JSON.stringify(login))
}

/** @param {string} path @param {string} authorization @param {RequestInit} init */
async function send(path, authorization, init) {
  const headers = new Headers({ 'X-Requested-With': 'console' })
  if (authorization) headers.set('Authorization', authorization)
  if (init.body) headers.set('Content-Type', 'application/json')
  const signal = AbortSignal.any([AbortSignal.timeout(timeout), ...(init.signal ? [init.signal] : [])])
  const response = await fetch(`api/v1/${path}`, { ...init, headers, signal }).catch(() => {
    throw new Refusal(0, 'The node does not answer. Any other node has the same console.')
  })
  if (response.ok) return response.json()
  const body = await response.json().catch(() => ({}))
  throw new Refusal(response.status, body.error ?? `The node answered ${response.status} ${response.statusText}.`)
}

/** @param {string[]} path @param {string} query @param {RequestInit} init */
async function call(path, query, init) {
  if (path.some((name) => name === '.' || name === '..')) {
    throw new Refusal(400, 'A browser cannot ask for a name that is only dots. Use the tercet command.')
  }
  const login = currentLogin()
  try {
    return await send(path.map(encodeURIComponent).join('/') + query, login ? `Bearer ${login.ticket}` : '', init)
  } catch (error) {
    if (error instanceof Refusal && error.status === 401 && !init.signal?.aborted) logins.dispatchEvent(new Event('lapsed'))
    throw error
  }
}

/** Leaves out what is empty. @param {Parameters} parameters */
export function queryOf(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value !== undefined && value !== '')
  return given.length ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : ''
}

/** @param {AbortSignal} signal @param {string[]} path @param {Parameters} parameters @returns {Promise<any>} */
export const get = (signal, path, parameters = {}) => call(path, queryOf(parameters), { signal })

/** It takes no signal, since the outcome of a change is wanted. @param {string[]} path @param {object} body @returns {Promise<any>} */
export const post = (path, body) => call(path, '', { method: 'POST', body: JSON.stringify(body) })

/** The path of a thing, both in the API and in the console. @param {Api.Ref} ref */
export const pathOf = ({ kind, vhost = '/', name }) => (kind === 'queue' ? ['queues', vhost, name] : [`${kind}s`, name])
