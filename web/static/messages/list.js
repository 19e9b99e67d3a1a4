// A list of messages, of which one can be unfolded.
/** @import { Message } from '../api/types.js' */
/** @import { Child } from '../kit/dom.js' */
/** @import { View } from '../shell/router.js' */
import { h, keyedList, render } from '../kit/dom.js'
import { moment } from '../kit/format.js'
import { icon } from '../kit/icons.js'
import { loadingState } from '../kit/states.js'
import { bodyView, preview } from './body.js'
import { headerFacts, keyOf, propertyFacts, timestampOf } from './fields.js'

/** @typedef {[label: Child, value: Child]} Fact A fact without a value is left out. */

/**
 * @template M
 * @typedef {object} Options
 * @property {string} place The heading of the column that numbers the messages.
 * @property {(message: M) => string} idOf
 * @property {(message: M) => Fact[]} facts
 * @property {{ label: string, cell: (message: M) => Child }} [status] A further column.
 * @property {{ all: HTMLElement, one: (message: M) => HTMLElement }} [boxes] Checkboxes for the head and for a row.
 * @property {() => void} [onOpen]
 */

/** @param {Fact[]} facts */
const factList = facts => h('dl', { class: 'facts' },
  facts.filter(([, value]) => value != null).map(([label, value]) => [h('dt', {}, label), h('dd', {}, value)]))

/** @param {Message} message @param {Fact[]} facts @param {string} fileName */
function details(message, facts, fileName) {
  const headers = headerFacts(message)
  const properties = propertyFacts(message)
  return h('div', { class: 'message-details' },
    h('div', {},
      factList([
        ...facts,
        ['Stored', message.time], ['Timestamp', timestampOf(message)], ['Key', keyOf(message)],
        ['Route', message.route], ['Id', message.id], ['Priority', message.priority],
        ['Content type', message.content_type], ['Reply to', message.reply_to],
        ['Correlation id', message.correlation_id],
      ]),
      headers.length > 0 && [h('h3', {}, 'Headers'), factList(headers)],
      properties.length > 0 && [h('h3', {}, `Properties (${message.properties?.protocol})`), factList(properties)]),
    bodyView(message, fileName))
}

/**
 * The URL keeps the unfolded message as "open".
 * @template {Message} M
 * @param {View} view
 * @param {Options<M>} options
 */
export function messageList(view, { place, idOf, facts, status, boxes, onOpen }) {
  const rows = h('ol', { 'aria-label': 'Messages' })
  const instead = h('div', {}, loadingState())
  const head = h('div', { class: 'message-head', hidden: true }, boxes?.all,
    h('div', { class: 'message-cells', 'aria-hidden': 'true' },
      h('span'), [place, 'Time', 'Key', status?.label, 'Body'].map(label => label && h('span', {}, label))))
  /** @type {M[]} */
  let messages = []

  /** @param {M} first */
  const createRow = first => {
    const id = idOf(first)
    const state = status && h('span', { class: 'message-status' })
    const toggle = h('button', { class: 'message-cells', type: 'button' },
      icon('chevron'), h('span', { class: 'message-id' }, id), h('span', { class: 'message-time' }, moment(first.time)),
      h('span', { class: 'message-key' }, keyOf(first)), state, h('span', { class: 'message-preview' }, preview(first)))
    const element = h('li', { class: 'message' }, h('div', { class: 'message-line' }, boxes?.one(first), toggle))
    toggle.onclick = () => {
      const opening = view.query.get('open') !== id
      view.setQuery({ open: opening ? id : null })
      showRows(messages)
      if (opening) onOpen?.()
    }
    /** @param {M} message */
    const update = message => {
      const open = view.query.get('open') === id
      if (state) render(state, status.cell(message))
      if (toggle.ariaExpanded === String(open)) return
      toggle.ariaExpanded = String(open)
      if (open) element.append(details(message, facts(message), `${view.name}-${id.replace(':', '-')}`))
      else element.children[1]?.remove()
    }
    return { element, update }
  }
  const showRows = keyedList(rows, idOf, createRow)

  rows.onkeydown = event => {
    const toggles = [...rows.querySelectorAll('button.message-cells')]
    const at = toggles.findIndex(toggle => toggle === event.target)
    const next = at >= 0 && toggles[at + ({ ArrowDown: 1, ArrowUp: -1 }[event.key] ?? NaN)]
    if (!(next instanceof HTMLElement)) return
    event.preventDefault()
    next.focus()
  }
  return {
    element: h('div', { class: status ? 'messages with-status' : 'messages' }, head, rows, instead),
    /** @param {M[]} next @param {Child} empty */
    update(next, empty) {
      messages = next
      showRows(messages)
      head.hidden = next.length === 0
      render(instead, next.length === 0 && empty)
    },
  }
}
