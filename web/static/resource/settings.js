/** @import { Kind } from '../api/types.js' */
/** @import { Field } from '../actions/controls.js' */
import { curlButton } from '../actions/ask.js'
import { exactSize } from '../actions/controls.js'
import { valueAt } from '../actions/form.js'
import { settings } from '../actions/settings.js'
import { h, render } from '../kit/dom.js'

/** @param {Field} field @param {any} value */
function shown({ type, placeholder }, value) {
  if (value == null || value.length === 0) return h('span', { class: 'muted' }, placeholder)
  if (type === 'check') return value ? 'yes' : 'no'
  if (type === 'headers') return Object.entries(value).map(pair => pair.join('=')).join(' ')
  return type === 'size' ? exactSize(value) : [value].flat().join(' ')
}

/** @param {Kind} kind @returns {import('./frame.js').Tab<any>} */
export const settingsTab = kind => ({ current }) => {
  const list = h('dl', { class: 'settings card-body' })
  const recreate = () => ({ op: `${kind}s.put`, fields: { ...current(), created: undefined, stats: undefined } })
  return {
    element: h('section', { class: 'card' }, list,
      h('div', { class: 'card-foot' },
        h('span', {}, `The command makes this ${kind} with these settings.`), curlButton(recreate, 'small push'))),
    update: resource => render(list, settings[kind].map(field =>
      h('div', {},
        h('dt', {}, field.label, h('code', {}, field.name)),
        h('dd', {}, shown(field, valueAt(resource, field.name)))))),
  }
}
