// Tries a message on an exchange, without publishing it.
/** @import { Trace, Verdict } from '../api/types.js' */
/** @import { Field } from '../actions/controls.js' */
import { call } from '../api/connection.js'
import { findNames } from '../api/names.js'
import { curlButton } from '../actions/ask.js'
import { form } from '../actions/form.js'
import { fieldsOfMessage, messageFrom, sampleBody } from '../actions/publish.js'
import { button } from '../kit/button.js'
import { fill, h } from '../kit/dom.js'
import { badge } from '../kit/figures.js'
import { explain, plural } from '../kit/format.js'
import { icon } from '../kit/icons.js'
import { placeLink } from '../kit/links.js'
import { errorState } from '../kit/states.js'
import { preview } from '../messages/body.js'
import { keyOf } from '../messages/fields.js'

const verdictsShown = 30
/** A longer field stays out of the URL. */
const longestKept = 2000

/** @type {Field} */
const exchangeField = { name: 'exchange', label: 'Exchange', type: 'name', options: ['exchange'], required: true }
/** Only these can change where a message goes. */
const routingFields = ['route', 'body', 'format', 'key', 'headers', 'priority']

/** @type {Record<string, [word: string, tone: string] | undefined>} */
const outcomes = {
  taken: ['takes it', 'good'],
  pattern: ['other route', 'neutral'],
  filter: ['filtered out', 'neutral'],
  fallback: ['not needed', 'neutral'],
  already_reached: ['reached already', 'neutral'],
  filter_failed: ['filter fails', 'danger'],
  transform_failed: ['transform fails', 'danger'],
}

/** @param {Verdict} verdict */
function verdictRow({ binding, to, outcome, why, message }) {
  const [word, tone] = outcomes[outcome] ?? [outcome, 'neutral']
  return h('li', {},
    h('div', {}, badge(word, tone)),
    h('div', {},
      h('div', { class: 'row' }, h('b', {}, binding), icon('arrow'), placeLink(to)),
      h('p', {}, why),
      message && h('p', {}, 'It passes on ', h('code', {}, preview(message)),
        keyOf(message) !== undefined && [' with the key ', h('code', {}, keyOf(message))])))
}

/** @param {Trace} trace */
function outcomeOf({ destinations, refusal, bindings, more }) {
  const rank = (/** @type {Verdict} */ { outcome }) => (outcome === 'taken' ? 0 : outcome === 'pattern' ? 2 : 1)
  const summary = destinations.length === 0
    ? 'It would go nowhere, and be dropped.'
    : `It would reach ${plural(destinations.length, 'destination')}.`
  return [
    refusal ? errorState(`A publish would be refused. ${explain(refusal.description)}`) : h('h3', {}, summary),
    h('ul', {}, bindings.toSorted((a, b) => rank(a) - rank(b)).slice(0, verdictsShown).map(verdictRow)),
    (more || bindings.length > verdictsShown)
      && h('p', { class: 'muted' }, `These are the ${verdictsShown} bindings that came closest.`),
  ]
}

/**
 * The URL keeps the message as "try.route" and the like.
 * @param {import('../shell/router.js').View} view
 * @param {string | undefined} exchange Without it, the form asks for one.
 * @param {(trace: Trace | null) => void} highlight
 */
export function tracePanel(view, exchange, highlight) {
  const ofMessage = fieldsOfMessage('exchange')
    .filter(field => routingFields.includes(field.name))
    .map(field => ({ ...field, full: field.full && (field.name !== 'route' || Boolean(exchange)) }))
  const fields = exchange ? ofMessage : [exchangeField, ...ofMessage]
  const filled = form(fields, { body: sampleBody })
  const outcome = h('div', { class: 'trial-outcome', tabindex: 0, 'aria-live': 'polite' })
  const inputs = /** @type {HTMLInputElement[]} */ ([...filled.element.querySelectorAll('[name]')])
  /** @type {Element | null} */
  let opener = null
  const request = () => {
    const { exchange: name = exchange, ...rest } = filled.values()
    return { op: 'exchanges.try', fields: { name, message: messageFrom(rest) } }
  }
  const keep = (/** @type {boolean} */ kept) => {
    const entries = inputs.map(({ name, value }) => [`try.${name}`, kept && value.length <= longestKept ? value : null])
    view.setQuery(Object.fromEntries(entries))
  }
  const showHint = () => fill(outcome,
    h('p', { class: 'empty' }, 'See where a message would go, and why not elsewhere. Nothing is published or counted.'))
  const close = () => {
    element.hidden = true
    if (opener instanceof HTMLElement) opener.focus()
    keep(false)
    highlight(null)
    showHint()
  }
  const run = async () => {
    try {
      const { op, fields } = request()
      const trace = await call(op, fields)
      keep(true)
      fill(outcome, outcomeOf(trace))
      highlight(trace)
    } catch (error) {
      fill(outcome, errorState(error))
      highlight(null)
    }
  }
  const suggestExchange = (/** @type {string[]} */ [first = '']) => {
    // Someone who has gone to the field is about to type, and would add to the suggestion.
    if (document.activeElement !== inputs[0]) inputs[0].value ||= first
  }
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault()
    run()
  }

  showHint()
  if (view.query.has('try.format')) {
    for (const input of inputs) {
      input.value = view.query.get(`try.${input.name}`) ?? ''
      if (input.value) input.closest('details')?.setAttribute('open', '')
    }
    run()
  }
  const element = h('section', { class: 'card trial', hidden: !view.query.has('try.format') },
    h('div', { class: 'card-head' },
      h('h2', {}, 'Try a message'),
      button('Close the trial', close, { glyph: 'close', look: 'quiet square push' })),
    h('form', { class: 'card-body stack', onsubmit }, filled.element,
      h('div', { class: 'row' },
        h('button', { class: 'button primary' }, 'Try it'), curlButton(request, 'quiet push'))),
    outcome)
  return {
    element,
    open() {
      opener = document.activeElement
      element.hidden = false
      inputs.find(input => input.name === 'route')?.focus()
      if (!exchange) findNames('exchange', '', 1).then(suggestExchange, () => {})
    },
  }
}
