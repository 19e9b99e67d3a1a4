/** @import { Field } from './controls.js' */
import { encode } from '../api/json.js'
import { h } from '../kit/dom.js'
import { explain } from '../kit/format.js'
import { controls } from './controls.js'

/** @param {Record<string, any>} object @param {string} path @returns {any} */
export const valueAt = (object, path) => path.split('.').reduce((inner, step) => inner?.[step], object)

/**
 * @param {Field[]} fields
 * @param {Record<string, any>} [initial]
 * @param {{ editing?: boolean, locked?: boolean }} [options]
 */
export function form(fields, initial = {}, { editing, locked } = {}) {
  const parts = fields.map(field => {
    const { type = 'text', label, hint } = field
    const control = controls[type](field, valueAt(initial, field.name))
    const element = h('label', { class: `field ${type}-field${field.full ? ' full' : ''}` },
      h('span', {}, label), control.element, hint && h('small', {}, hint))
    const inputs = /** @type {NodeListOf<HTMLInputElement>} */ (element.querySelectorAll('.input, input'))
    inputs.forEach(input => (input.disabled = Boolean(locked || (editing && field.fixed))))
    return { field, control, element, input: inputs[inputs.length - 1], before: encode(control.read()) }
  })
  const grid = (/** @type {typeof parts} */ some) => h('div', { class: 'fields' }, some.map(part => part.element))
  const rare = parts.filter(part => part.field.rare)
  const open = editing || rare.some(({ field }) => valueAt(initial, field.name))
  const folded = h('details', { open }, h('summary', {}, 'More'), grid(rare))

  /** @param {(value: unknown, before: string) => boolean} wanted */
  const collect = wanted => {
    /** @type {Record<string, any>} */
    const values = {}
    for (const { field, control, input, before } of parts) {
      try {
        input.ariaInvalid = null
        const value = control.read()
        if (value === null && field.required) throw new Error('fill this in')
        if (!wanted(value, before)) continue
        const [outer, inner] = field.name.split('.')
        values[outer] = inner ? { ...values[outer], [inner]: value } : value
      } catch (error) {
        folded.open ||= Boolean(field.rare)
        input.ariaInvalid = 'true'
        input.focus()
        throw new Error(`${field.label}: ${explain(error).toLowerCase()}.`, { cause: error })
      }
    }
    return values
  }
  return {
    element: h('div', { class: 'stack' }, grid(parts.filter(part => !part.field.rare)), rare.length > 0 && folded),
    /** All that is filled in. It throws if something cannot be read. */
    values: () => collect(value => value !== null),
    /** Only what was changed, so that an edit leaves alone what somebody else changed meanwhile. */
    changes: () => collect((value, before) => encode(value) !== before),
  }
}
