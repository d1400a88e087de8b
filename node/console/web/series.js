// Remembers figures while the console is open. The cluster keeps no history.

/** @typedef {{at: number, value: number}} Sample */

export const span = 5 * 60_000
const maxSeries = 2000

/** @type {Map<string, Sample[]>} */
const kept = new Map()

/** Adds a sample to the series of that key, and returns all of it. @param {unknown[]} key @param {number} value */
export function record(key, value) {
  const id = JSON.stringify(key)
  const at = Date.now()
  const samples = (kept.get(id) ?? []).filter((sample) => sample.at > at - span)
  if (Number.isFinite(value)) samples.push({ at, value })
  kept.delete(id)
  kept.set(id, samples)
  if (kept.size > maxSeries) kept.delete(kept.keys().next().value ?? '')
  return samples
}

/** How much a counter has lately grown each second. It is NaN at first, and after a reset. @param {unknown[]} key @param {number} total */
export function growth(key, total) {
  const samples = record(['total', ...key], total)
  const now = Date.now()
  const before = samples.findLast((sample) => sample.at < now - 1000)
  return before && total >= before.value ? ((total - before.value) * 1000) / (now - before.at) : NaN
}
