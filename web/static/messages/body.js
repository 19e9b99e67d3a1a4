// Shows a body of any kind and size. Only its start is ever drawn; a download has all of it.
/** @import { Message } from '../api/types.js' */
import { stringEnd } from '../api/json.js'
import { button, choiceButtons } from '../kit/button.js'
import { copy } from '../kit/clipboard.js'
import { fill, h, render } from '../kit/dom.js'
import { bytes } from '../kit/format.js'

const shown = { inRow: 240, characters: 32_768, bytes: 1024 }

/** The body as it came: JSON text, a string or base64. @param {Message} message */
export const bodyText = message => message.value?.text ?? message.text ?? message.base64 ?? ''

/** @param {string} base64 */
const decode = base64 => Uint8Array.from(atob(base64), char => char.charCodeAt(0))

/** The first bytes, without decoding the rest. @param {string} base64 @param {number} most */
export const firstBytes = (base64, most) => decode(base64.slice(0, Math.ceil(most / 3) * 4)).slice(0, most)

/** @param {Uint8Array} some */
export const hex = some => Array.from(some, byte => byte.toString(16).padStart(2, '0')).join(' ')

/** @param {Message} message */
function sizeOf(message) {
  const text = bodyText(message)
  if (message.base64 === undefined) return new TextEncoder().encode(text).length
  return (text.length / 4) * 3 - (text.endsWith('==') ? 2 : text.endsWith('=') ? 1 : 0)
}

/** One line for a list. @param {Message} message */
export function preview(message) {
  if (message.tombstone) return h('i', {}, 'tombstone')
  if (message.base64 !== undefined) {
    return [h('i', {}, `${bytes(sizeOf(message))} of binary `), hex(firstBytes(message.base64, 24))]
  }
  return bodyText(message).slice(0, shown.inRow) || h('i', {}, 'empty text')
}

/** @param {string} base64 */
function hexDump(base64) {
  const start = firstBytes(base64, shown.bytes)
  const lines = []
  for (let at = 0; at < start.length; at += 16) {
    const line = start.slice(at, at + 16)
    const letters = Array.from(line, byte => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : '·')).join('')
    lines.push(`${at.toString(16).padStart(4, '0')}  ${hex(line).padEnd(47)}  ${letters}`)
  }
  return lines.join('\n')
}

/**
 * Indents JSON token by token, so that no digit and no escape changes. The text may be cut off.
 * @param {string} text
 */
function indented(text) {
  const pieces = []
  const token = /\s*([{[]\s*[}\]]|[{}[\],:"]|[^\s{}[\],:"]+)/y
  let depth = 0
  const newLine = () => `\n${'  '.repeat(Math.min(depth, 32))}`
  for (let found = token.exec(text); found; found = token.exec(text)) {
    const word = found[1]
    if (word === '"') {
      const start = token.lastIndex - 1
      const end = stringEnd(text, start)
      token.lastIndex = end
      const isName = /^\s*:/.test(text.slice(end, end + 8))
      pieces.push(h('span', { class: isName ? 'json-name' : 'json-string' }, text.slice(start, end)))
    } else if (word === '{' || word === '[') {
      depth++
      pieces.push(word + newLine())
    } else if (word === '}' || word === ']') {
      depth--
      pieces.push(newLine() + word)
    } else {
      pieces.push(word === ',' ? word + newLine() : word === ':' ? ': ' : word)
    }
  }
  return pieces
}

/** @param {Message} message @param {string} fileName */
function download(message, fileName) {
  const content = message.base64 === undefined ? bodyText(message) : decode(message.base64)
  const href = URL.createObjectURL(new Blob([content], { type: 'application/octet-stream' }))
  const extension = message.value ? 'json' : message.base64 === undefined ? 'txt' : 'bin'
  h('a', { href, download: `${fileName}.${extension}` }).click()
  setTimeout(() => URL.revokeObjectURL(href), 60_000)
}

/** @param {Message} message @param {string} fileName */
export function bodyView(message, fileName) {
  if (message.tombstone) {
    return h('p', { class: 'muted' }, 'A tombstone has no body. In a compacted log it deletes its key.')
  }
  const [text, size, binary] = [bodyText(message), sizeOf(message), message.base64 !== undefined]
  const start = text.slice(0, shown.characters)
  const content = h('pre', { class: binary && 'hex', tabindex: 0, 'aria-label': 'Body' })
  const forms = h('div', { class: 'segments', hidden: !message.value })
  const show = (/** @type {string} */ form) => {
    render(forms, choiceButtons([['indented', 'Indented'], ['stored', 'As stored']], form, show))
    fill(content, binary ? hexDump(text) : message.value && form === 'indented' ? indented(start) : start)
  }
  show('indented')
  const format = message.value ? 'JSON' : binary ? 'Binary' : 'Text'
  const cut = binary ? size > shown.bytes : start.length < text.length
  return h('div', { class: 'body' },
    h('div', { class: 'row' },
      forms,
      h('span', { class: 'muted' }, `${format}, ${bytes(size)}${cut ? '. Only the start is shown.' : ''}`),
      button(binary ? 'Copy base64' : 'Copy', () => copy(text, 'the body'),
        { glyph: 'copy', look: 'small quiet push' }),
      button('Download', () => download(message, fileName), { glyph: 'download', look: 'small quiet' })),
    content)
}
