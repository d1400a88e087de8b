// Shows keys, headers and bodies: as text, as indented JSON, or as a hex dump.
import { h } from '../dom.js'
import { nothing, visible } from '../format.js'

const jsonToken = /"(?:[^"\\]|\\.)*"\s*:?|\{\s*\}|\[\s*\]|[{}[\],]|[^\s{}[\],"]+/g
const maxIndent = 20

/** @param {string} base64 */
const hexOf = (base64) => Array.from(atob(base64), (c) => c.charCodeAt(0).toString(16).padStart(2, '0'))

/** @param {Api.Bytes | null} value */
export function oneLine(value, most = Infinity) {
  if (!value) return nothing
  return value.base64 ? `0x${hexOf(value.base64).slice(0, most).join('')}` : visible((value.text ?? '').slice(0, most))
}

/** @param {string} base64 */
function hexDump(base64) {
  const [hex, text] = [hexOf(base64), atob(base64).replace(/[^ -~]/g, '.')]
  const lines = []
  for (let at = 0; at < hex.length; at += 16) {
    lines.push(`${at.toString(16).padStart(6, '0')}  ${hex.slice(at, at + 16).join(' ').padEnd(47)}  ${text.slice(at, at + 16)}`)
  }
  return lines.join('\n')
}

/** @param {string} text */
function isJSON(text) {
  try {
    return JSON.parse(text) instanceof Object
  } catch {
    return false
  }
}

/** Moves only the spaces. To parse and print it would round large numbers, and drop repeated keys. @param {string} json */
function indented(json) {
  let depth = 0
  const newLine = () => `\n${'  '.repeat(Math.min(depth, maxIndent))}`
  return (json.match(jsonToken) ?? []).map((token) => {
    if (token === '{' || token === '[') depth++
    if (token === '}' || token === ']') {
      depth--
      return newLine() + token
    }
    if (token === '{' || token === '[' || token === ',') return token + newLine()
    if (token.endsWith(':')) return [h('span', { class: 'key' }, visible(token.slice(0, -1).trimEnd())), ': ']
    return h('span', { class: token[0] === '"' ? 'string' : 'literal' }, visible(token.trimEnd()))
  })
}

/** @param {Api.Bytes | null} value */
export function payload(value) {
  if (value?.base64) return h('pre', { class: 'hex', tabindex: 0 }, hexDump(value.base64))
  if (!value?.text) return h('p', { class: 'muted' }, value ? 'The body is empty.' : 'It has no body.')
  return h('pre', { tabindex: 0 }, isJSON(value.text) ? indented(value.text) : visible(value.text))
}
