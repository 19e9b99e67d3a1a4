import { denial, identity } from '../api/access.js'
import { signIn, signOut, watchConnection } from '../api/connection.js'
import { isKind } from '../api/error.js'
import { button } from '../kit/button.js'
import { fill, h } from '../kit/dom.js'
import { badge } from '../kit/figures.js'
import { icon } from '../kit/icons.js'
import { problemSlot } from '../kit/states.js'

export function signInForm() {
  // It has no name, so no way of sending the form could put it into a URL.
  const secret = h('input', { class: 'input mono', type: 'password', autocomplete: 'current-password', required: true })
  const submit = h('button', { class: 'button primary' }, 'Sign in')
  const problem = problemSlot()
  /** @param {SubmitEvent} event */
  const onsubmit = async event => {
    event.preventDefault()
    submit.disabled = true
    await signIn(secret.value.trim()).catch(error => {
      const unknown = isKind(error, 'unauthorized')
      problem.report(unknown ? 'The server does not know this token. It may be mistyped or revoked.' : error)
      secret.select()
    })
    submit.disabled = false
  }
  return h('form', { class: 'sign-in card stack', onsubmit },
    h('h1', {}, 'Sign in'),
    h('p', { class: 'muted' },
      'This server needs a token: the one it was started with, or one from ',
      h('code', {}, 'tandem token create'), '. It is kept until you close this tab.'),
    h('label', { class: 'field' }, h('span', {}, 'Token'), secret),
    problem.element,
    submit)
}

/** Who is signed in, on a server that asks. */
export function account() {
  const element = h('div', { class: 'account' })
  watchConnection(state => {
    const { name, admin, open } = identity()
    element.hidden = open || state === 'signed-out' || !name
    const viewOnly = denial('publish') && denial('consume') && denial('manage')
    fill(element,
      admin
        ? h('a', { class: 'button quiet small', href: '#/tokens' }, icon('key'), 'Tokens')
        : [h('span', { class: 'wide-only' }, name), badge(viewOnly ? 'View only' : 'Limited')],
      button('Sign out', signOut, { look: 'quiet small' }))
  })
  return element
}
