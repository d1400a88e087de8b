// Asks before a replay of dead letters, and then runs it in steps that can be stopped.
import { post } from '../api.js'
import { h, replace } from '../dom.js'
import { count, plural, visible } from '../format.js'
import { failure, notice } from './notices.js'

/** A step takes a second at least, so this is also the rate. */
const perStep = 100
const maxSkippedShown = 20

/**
 * @param {AbortSignal} signal
 * @param {object} filter is the API's DeadLetterFilter.
 * @param {string} question @param {string} consequence
 * @param {() => void} changed is called once it has ended.
 */
export function replay(signal, filter, question, consequence, changed) {
  const state = h('div', { class: 'stack', role: 'status' }, h('p', {}, consequence))
  const dismiss = h('button', { autofocus: true, onclick: () => dialog.close() }, 'Cancel')
  const confirm = h('button', { class: 'primary', onclick: run }, 'Replay')
  /** @type {HTMLDialogElement} */
  const dialog = h('dialog', { 'aria-label': question }, h('h2', {}, question), state, h('div', { class: 'actions' }, dismiss, confirm))
  let stopped = false

  async function run() {
    confirm.remove()
    dismiss.textContent = 'Stop'
    dismiss.onclick = () => (stopped = true)
    dismiss.focus()
    let [replayed, skipped, cursor, more] = [0, 0, '', true]
    /** @type {string[]} */
    const reasons = []
    let failed
    try {
      while (more && !stopped) {
        replace(state, h('progress', { 'aria-label': 'Replaying' }), h('p', {}, `${count(replayed)} replayed so far, at up to ${perStep} a second.`))
        const second = new Promise((done) => setTimeout(done, 1000))
        /** @type {Api.Replayed} */
        const step = await post(['dead-letters', 'replay'], { ...filter, cursor, limit: perStep })
        replayed += step.replayed
        skipped += step.skipped.length
        reasons.push(...step.skipped.slice(0, maxSkippedShown - reasons.length))
        cursor = step.cursor
        more = step.more
        if (more && step.replayed) await second
      }
    } catch (error) {
      failed = failure(error, undefined, 'The last step may have replayed more. What is still listed can be replayed again.')
    }
    replace(
      state,
      notice(more || !replayed ? 'info' : 'good', `${more ? 'Stopped after' : 'Replayed'} ${plural(replayed, 'message')}`),
      skipped > 0 && notice('warn', `Skipped ${count(skipped)}`, reasons.map((reason) => h('p', {}, visible(reason)))),
      failed,
    )
    dismiss.textContent = 'Close'
    dismiss.onclick = () => dialog.close()
    changed()
  }

  dialog.onclose = () => {
    stopped = true
    dialog.remove()
  }
  signal.addEventListener('abort', () => dialog.close())
  document.body.append(dialog)
  dialog.showModal()
}
