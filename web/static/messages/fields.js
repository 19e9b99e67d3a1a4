// Shows a message's key, headers and properties. Another broker's protocol may have brought megabytes of them, of any
// bytes, so only their start is drawn.
/** @import { Message, TypedHeader } from '../api/types.js' */
/** @import { Fact } from './list.js' */
import { h } from '../kit/dom.js'
import { plural } from '../kit/format.js'
import { firstBytes, hex } from './body.js'

// The limits of a native publish are within these, unless they have been raised.
const shown = { headers: 200, characters: 32_768, bytes: 64 }

const cut = (/** @type {string} */ text) => (
  text.length > shown.characters ? [text.slice(0, shown.characters), h('i', {}, ' and more')] : text)

const textOrEmpty = (/** @type {string} */ text) => (text === '' ? h('i', {}, 'empty') : cut(text))

/** @param {string} base64 */
function binary(base64) {
  const start = firstBytes(base64, shown.bytes + 1)
  return [hex(start.slice(0, shown.bytes)), start.length > shown.bytes && h('i', {}, ' and more')]
}

/** @param {Message} message */
export function keyOf({ key, key_base64: base64 }) {
  if (base64 !== undefined) return [h('i', {}, 'binary '), binary(base64)]
  return key === undefined ? undefined : textOrEmpty(key)
}

/** The producer's time. It may be any number, and is shown as one if no date has it. @param {Message} message */
export function timestampOf({ timestamp }) {
  if (timestamp === undefined) return undefined
  const date = new Date(typeof timestamp === 'number' ? timestamp : NaN)
  return Number.isNaN(date.getTime()) ? String(timestamp) : date.toISOString()
}

/** @param {TypedHeader} header @returns {Fact} */
function typedFact({ name, name_base64: nameBase64, type, value, base64 }) {
  const label = nameBase64 === undefined ? textOrEmpty(name ?? '') : [h('i', {}, 'binary '), binary(nameBase64)]
  if (type === 'null') return [label, h('i', {}, 'null')]
  const json = value?.text ?? ''
  const content = base64 === undefined ? cut(json.startsWith('"') ? JSON.parse(json) : json) : binary(base64)
  return [label, [type !== 'text' && h('i', {}, `${type} `), content]]
}

/** @template T @param {T[]} all @param {(each: T) => Fact} factOf @returns {Fact[]} */
function firstFacts(all, factOf) {
  const facts = all.slice(0, shown.headers).map(factOf)
  const left = all.length - facts.length
  if (left > 0) facts.push(['', h('i', {}, `${plural(left, 'other')} not shown`)])
  return facts
}

/** @param {Message} message */
export function headerFacts({ headers, typed_headers: typed }) {
  if (typed) return firstFacts(typed, typedFact)
  return firstFacts(Object.entries(headers ?? {}), ([name, text]) => [cut(name), cut(text)])
}

/** @param {Message} message */
export const propertyFacts = ({ properties }) => firstFacts(properties?.values ?? [], typedFact)

/** About how many bytes a message's key and headers take in memory. @param {Message} message */
export function fieldBytes({ key, key_base64: keyBase64, headers, typed_headers: typed, properties }) {
  const perHeader = 64
  const texts = [key, keyBase64, ...Object.entries(headers ?? {}).flat()]
  for (const header of [...typed ?? [], ...properties?.values ?? []]) {
    texts.push(header.name ?? header.name_base64, header.value?.text ?? header.base64)
  }
  return texts.reduce((sum, text) => sum + (text === undefined ? 0 : perHeader + text.length), 0)
}
