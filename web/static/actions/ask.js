// The one dialog through which the dashboard changes anything.
/** @import { Request } from '../api/types.js' */
/** @import { Child } from '../kit/dom.js' */
import { call } from '../api/connection.js'
import { curl } from '../api/curl.js'
import { button } from '../kit/button.js'
import { copy } from '../kit/clipboard.js'
import { openDialog } from '../kit/dialog.js'
import { fill, h } from '../kit/dom.js'
import { explain } from '../kit/format.js'
import { icon } from '../kit/icons.js'
import { errorState } from '../kit/states.js'
import { toast } from '../kit/toast.js'

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {Child} [intro]
 * @property {{ element: HTMLElement }} [form]
 * @property {string} submit The label of the button that does it.
 * @property {boolean} [danger]
 * @property {string} [denied] Why the token may only look.
 * @property {Child} [extra] Further buttons.
 * @property {() => Request} request
 * @property {(request: Request) => Promise<Effect | null>} [review] Works out what the request would do, which then
 *   has to be confirmed. Without a form it runs at once. Null means that there is nothing to confirm.
 * @property {(error: unknown) => Question | null} [recover] Another question to put in place of an error.
 * @property {(result: any, request: Request) => void} done
 */

/** @typedef {{ text: Child, nothing?: boolean }} Effect If nothing is set, the request has no effect and is off. */

/** @param {() => Request} request */
export function curlButton(request, look = 'quiet') {
  const action = () => {
    try {
      copy(curl(request()), 'the curl command')
    } catch (error) {
      toast(explain(error))
    }
  }
  return button('Copy as curl', action, { glyph: 'terminal', look })
}

/** For what is harmless and easily undone. @param {Request} request @param {string} outcome */
export function act({ op, fields }, outcome) {
  return call(op, fields).then(() => toast(outcome), error => toast(explain(error)))
}

/** @param {Question} question */
export function ask(question) {
  const { form, review, denied } = question
  const verdict = h('div', { class: 'verdict', 'aria-live': 'polite' }, denied && h('p', { class: 'notice' }, denied))
  const cancel = button('Cancel', () => dialog.close(), { look: 'push' })
  const submit = h('button', { class: 'button primary' })
  /** The request whose effect is on show. @type {Request | null} */
  let reviewed = null
  let busy = false
  let pointless = false
  let edits = 0
  const showSubmit = () => {
    submit.textContent = reviewed && form ? `Yes, ${question.submit.toLowerCase()}` : question.submit
    submit.classList.toggle('danger', Boolean(question.danger || (reviewed && form)))
    submit.ariaDisabled = String(busy || pointless || Boolean(denied))
  }

  const advance = async () => {
    const [request, editsBefore] = [reviewed ?? question.request(), edits]
    const effect = reviewed ? null : await review?.(request)
    if (!dialog.open || edits !== editsBefore) return
    if (effect) {
      reviewed = request
      pointless = Boolean(effect.nothing)
      const grave = !pointless && (question.danger || form)
      const notice = h('div', { class: grave ? 'notice danger' : 'notice' },
        grave && icon('warning'), h('span', {}, effect.text))
      fill(verdict, notice)
      return cancel.focus()
    }
    const result = await call(request.op, request.fields)
    dialog.close()
    question.done(result, request)
  }
  const step = async () => {
    if (submit.ariaDisabled === 'true') return
    busy = true
    showSubmit()
    await advance().catch(error => {
      reviewed = null
      const next = question.recover?.(error)
      if (!dialog.open) return toast(explain(error))
      if (!next) return fill(verdict, errorState(error))
      dialog.close()
      ask(next)
    })
    busy = false
    showSubmit()
  }

  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault()
    step()
  }
  const oninput = () => {
    edits++
    reviewed = null
    pointless = false
    fill(verdict)
    showSubmit()
  }
  // The second half of a double click must not confirm what the first half has only just shown.
  submit.onclick = event => event.detail < 2
  const dialog = openDialog({ title: question.title, look: form ? 'wide' : '' },
    h('form', { onsubmit, oninput },
      h('div', { class: 'dialog-body' }, question.intro && h('p', {}, question.intro), form?.element),
      verdict,
      h('footer', {}, curlButton(question.request), question.extra, cancel, submit)))
  showSubmit()
  const first = form?.element.querySelector('.input:enabled')
  if (first instanceof HTMLElement) first.focus()
  else cancel.focus()
  if (!form && review) {
    fill(verdict, h('p', { class: 'notice' }, 'Counting…'))
    step()
  }
  return dialog
}
