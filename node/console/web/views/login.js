// The login form.
import { logIn, Refusal } from '../api.js'
import { h, replace } from '../dom.js'
import { field, form, input } from '../parts/layout.js'
import { failure, notice } from '../parts/notices.js'
import { brand } from '../shell.js'

/** @param {string} reason says why it is needed again. @param {() => void} done */
export function loginForm(reason, done) {
  const name = input({ name: 'username', autocomplete: 'username', required: true })
  const password = input({ name: 'password', type: 'password', autocomplete: 'current-password', required: true })
  const outcome = h('div', { class: 'slot', role: 'alert' }, reason && notice('info', reason))
  const button = h('button', { class: 'primary' }, 'Log in')

  async function submit() {
    button.disabled = true
    replace(outcome)
    try {
      await logIn(name.value, password.value)
      done()
    } catch (error) {
      replace(outcome, error instanceof Refusal && error.status === 401 ? notice('bad', 'Wrong user name or password') : failure(error))
      password.select()
    }
    button.disabled = false
  }

  return h(
    'main',
    { class: 'login' },
    brand(),
    h('div', { class: 'card' }, form(submit, h('h1', {}, 'Log in'), outcome, field('User name', name), field('Password', password), button)),
    h('p', { class: 'muted' }, 'Users are made with ', h('code', {}, 'tercet user add')),
  )
}
