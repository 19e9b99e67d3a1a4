// The kinds of field that forms are made of.
/** @import { Destination, Kind } from '../api/types.js' */
import { Raw } from '../api/json.js'
import { findNames } from '../api/names.js'
import { position } from '../api/position.js'
import { fill, h } from '../kit/dom.js'
import { kindAndName } from '../kit/links.js'

/**
 * @typedef {object} Field
 * @property {string} name Its place in the request. A nested one is "backoff.min".
 * @property {string} label
 * @property {keyof typeof controls} [type] It is text unless given.
 * @property {string} [hint]
 * @property {string} [placeholder] What holds if it is left empty.
 * @property {string[]} [options] The values of a choice, or the kinds that a name or a destination may be.
 * @property {boolean} [required]
 * @property {boolean} [fixed] It cannot be changed once it is made.
 * @property {boolean} [full] It takes a whole line.
 * @property {boolean} [rare] It is folded away unless it has a value.
 */

/** @typedef {{ element: HTMLElement, read: () => unknown }} Control What is empty reads as null. */

const suggestions = 20
let lastList = 0

/** @param {Field} field */
const attributes = ({ name, placeholder, required }) => ({
  class: 'input', name, placeholder, 'aria-required': required && 'true',
  autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false',
})

/**
 * @param {(text: string) => unknown} parse
 * @param {{ show?: (value: any) => string, mono?: boolean, rows?: number }} [options]
 * @returns {(field: Field, value: any) => Control}
 */
const typed = (parse, { show = String, mono, rows } = {}) => (field, value) => {
  const element = rows ? h('textarea', { ...attributes(field), rows }) : h('input', attributes(field))
  element.classList.toggle('mono', Boolean(mono))
  element.value = value == null ? '' : show(value)
  return { element, read: () => (element.value.trim() ? parse(element.value) : null) }
}

const trimmed = (/** @type {string} */ text) => text.trim()

/** @param {string} text */
function wholeNumber(text) {
  if (!/^\s*\d+\s*$/.test(text)) throw new Error('give a whole number, in digits')
  return new Raw(String(BigInt(text)))
}

/** The shortest text that is exactly that many bytes. @param {number | Raw} size */
export function exactSize(size) {
  const bytes = BigInt(String(size))
  const units = Object.entries({
    TiB: 2n ** 40n, TB: 10n ** 12n, GiB: 2n ** 30n, GB: 10n ** 9n, MiB: 2n ** 20n, MB: 10n ** 6n, KiB: 1024n,
  })
  const unit = units.find(([, worth]) => bytes % worth === 0n)
  return unit ? `${bytes / unit[1]}${unit[0]}` : String(bytes)
}

/** @param {string} text */
function headerLines(text) {
  return Object.fromEntries(text.split('\n').filter(trimmed).map(line => {
    const colon = line.indexOf(':')
    if (colon < 1) throw new Error('write each on a line of its own, as name: value')
    return [line.slice(0, colon).trim(), line.slice(colon + 1).trim()]
  }))
}

/** @param {Field} field @param {string} [value] */
function choice({ name, options = [] }, value) {
  const element = h('select', { class: 'input', name },
    options.map(option => h('option', { selected: option === value }, option)))
  return { element, read: () => element.value }
}

/** A name, with suggestions from the server. @param {Field} field @param {string} value @param {() => string} kind */
function picker(field, value, kind) {
  const list = h('datalist', { id: `names-${++lastList}` })
  const input = h('input', { ...attributes(field), value, list: list.id })
  const suggest = async () => {
    const text = input.value
    // Suggestions are a help only: the request reports what is wrong.
    const names = kind() === 'subject'
      ? []
      : await findNames(/** @type {Kind} */ (kind()), text, suggestions).catch(() => [])
    if (text === input.value) fill(list, names.map(name => h('option', { value: name })))
  }
  input.onfocus = input.oninput = suggest
  return { element: h('div', { class: 'joined' }, input, list), read: () => input.value.trim() || null }
}

/** @param {Field} field @param {Destination | null} value */
function destination(field, value) {
  const [kind, name] = value ? kindAndName(value) : []
  const kinds = choice({ ...field, name: `${field.name}-kind` }, kind)
  const { element, read } = picker(field, name ?? '', kinds.read)
  kinds.element.ariaLabel = `${field.label}: kind`
  element.children[0].ariaLabel = `${field.label}: name`
  element.prepend(kinds.element)
  return { element, read: () => read() && { [kinds.read()]: read() } }
}

export const controls = {
  text: typed(trimmed),
  code: typed(trimmed, { mono: true }),
  // An empty key or pattern is not the same as none.
  exact: typed(text => (text === '""' ? '' : text), { show: value => value || '""', mono: true }),
  expression: typed(trimmed, { mono: true, rows: 2 }),
  number: typed(wholeNumber),
  size: typed(trimmed, { show: exactSize }),
  position: typed(text => position(text.trim())),
  list: typed(text => text.split(/[\s,]+/).filter(Boolean), { show: items => items.join(' '), mono: true }),
  headers: typed(headerLines, {
    show: headers => Object.entries(headers).map(pair => pair.join(': ')).join('\n'), mono: true, rows: 2,
  }),
  /** @type {(field: Field, value: any) => Control} */
  body: (field, value) => {
    const element = h('textarea', { ...attributes(field), class: 'input mono', rows: 4 }, value)
    return { element, read: () => element.value }
  },
  /** @type {(field: Field, value: any) => Control} */
  check: ({ name }, value) => {
    const element = h('input', { type: 'checkbox', name, checked: Boolean(value) })
    return { element, read: () => element.checked }
  },
  /** @type {(field: Field, value: any) => Control} */
  name: (field, value) => picker(field, value, () => field.options?.[0] ?? ''),
  choice,
  destination,
}
