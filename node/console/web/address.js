// Keeps the page and its filters in the address, after the #, so that any view can be linked to.
import { queryOf } from './api.js'

/** @param {string[]} path @param {import('./api.js').Parameters} parameters */
export const hrefOf = (path, parameters = {}) => `#/${path.map(encodeURIComponent).join('/')}${queryOf(parameters)}`

export function currentPath() {
  try {
    return location.hash.slice(2).split('?')[0].split('/').map(decodeURIComponent)
  } catch {
    return ['?']
  }
}

const currentParameters = () => new URLSearchParams(location.hash.replace(/^[^?]*/, ''))

/** @param {string} name */
export const parameter = (name) => currentParameters().get(name) ?? ''

/** Changes parameters without drawing the page anew. @param {import('./api.js').Parameters} changes */
export function remember(changes) {
  history.replaceState(null, '', hrefOf(currentPath(), { ...Object.fromEntries(currentParameters()), ...changes }))
}
