// Writes numbers, times and bytes for people.

const whole = new Intl.NumberFormat('en', { maximumFractionDigits: 0 })
const short = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 })

export const nothing = '–'

/** A negative number is one that is not known. @param {number} n */
export const count = (n) => (n >= 0 ? whole.format(n) : nothing)

/** @param {number} n */
export const compact = (n) => (Number.isFinite(n) ? short.format(Math.round(n * 10) / 10) : nothing)

/** @param {number} n */
export const rate = (n) => (Number.isFinite(n) ? `${compact(n)}/s` : nothing)

/** @param {number} n @param {string} noun */
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`

/** @param {number} n */
export function bytes(n) {
  if (!Number.isFinite(n)) return nothing
  const power = Math.min(5, Math.floor(Math.log2(Math.max(1, n)) / 10))
  const value = n / 1024 ** power
  return `${Number(value.toFixed(power && value < 100 ? 1 : 0))} ${['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'][power]}`
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 10) return `${Number(seconds.toFixed(1))}s`
  const s = Math.round(seconds)
  const parts = [`${Math.floor(s / 86400)}d`, `${Math.floor(s / 3600) % 24}h`, `${Math.floor(s / 60) % 60}m`, `${s % 60}s`]
  const first = parts.findIndex((part) => part[0] !== '0')
  return parts.slice(first, first + 2).filter((part) => part[0] !== '0').join(' ')
}

/** @param {number} milliseconds */
export const clock = (milliseconds) => new Date(milliseconds).toLocaleTimeString('en-GB')

/** Swedish has the order of ISO 8601. @param {number} milliseconds */
export const moment = (milliseconds) => (milliseconds > 0 ? new Date(milliseconds).toLocaleString('sv') : nothing)

/** Makes a sentence of the API's error or advice. @param {string} text */
export const sentence = (text) => text.replace(/^[a-z](?!ercet)/, (first) => first.toUpperCase())

/** Shows the characters that would hide or reorder their neighbours. @param {string} text */
export const visible = (text) =>
  text.replace(/(?![\n\r\t])[\p{Cc}\p{Bidi_Control}]/gu, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, '0')}`)
