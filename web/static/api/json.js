// JSON that loses nothing. JSON.parse would round 9007199254740993 and respace a body.

/** JSON text that is kept as it is: a message's "value", or a whole number too large for JavaScript. */
export class Raw {
  /** @param {string} text */
  constructor(text) {
    this.text = text
  }

  toString() {
    return this.text
  }

  /** For a body of the page's own making, where rounding does no harm. @returns {any} */
  parse() {
    return JSON.parse(this.text)
  }
}

/** Where the string that opens at start has ended. @param {string} text @param {number} start */
export function stringEnd(text, start) {
  for (let at = text.indexOf('"', start + 1); at >= 0; at = text.indexOf('"', at + 1)) {
    let slashes = 0
    while (text[at - 1 - slashes] === '\\') slashes++
    if (slashes % 2 === 0) return at + 1
  }
  return text.length
}

/** Where the comma or bracket after a value is. @param {string} text @param {number} at */
function valueEnd(text, at) {
  for (let depth = 0; at < text.length; at++) {
    const char = text[at]
    if (char === '"') at = stringEnd(text, at) - 1
    else if (char === '{' || char === '[') depth++
    else if (char === '}' || char === ']' ? depth-- === 0 : char === ',' && depth === 0) break
  }
  return at
}

/**
 * Parses an answer of the server. Each message's "value" becomes a Raw.
 * @param {string} text
 * @returns {any}
 */
export function parse(text) {
  let at = 0
  const peek = () => {
    while (text.charCodeAt(at) <= 32) at++
    return text[at]
  }
  const take = (/** @type {number} */ end) => text.slice(at, (at = end))
  /** @template T @param {string} closing @param {() => T} item */
  const items = (closing, item) => {
    const all = []
    for (at++; peek() !== closing; at += peek() === ',' ? 1 : 0) all.push(item())
    at++
    return all
  }
  /** @returns {[string, unknown]} */
  const member = () => {
    const name = JSON.parse(take(stringEnd(text, at)))
    peek()
    at++
    if (name === 'value') return [name, new Raw(take(valueEnd(text, at)))]
    // A header may be called "value" too.
    return [name, name === 'headers' ? JSON.parse(take(valueEnd(text, at))) : value()]
  }
  /** @returns {unknown} */
  const value = () => {
    if (peek() === '{') return Object.fromEntries(items('}', member))
    if (peek() === '[') return items(']', value)
    const source = take(valueEnd(text, at))
    const scalar = JSON.parse(source)
    return typeof scalar === 'number' && Math.abs(scalar) > Number.MAX_SAFE_INTEGER ? new Raw(source) : scalar
  }
  return value()
}

/**
 * Like JSON.stringify, but writes a Raw as it is.
 * @param {unknown} value
 * @returns {string}
 */
export function encode(value) {
  if (value instanceof Raw) return value.text
  if (Array.isArray(value)) return `[${value.map(encode).join(',')}]`
  if (value === null || typeof value !== 'object') return JSON.stringify(value ?? null)
  const members = Object.entries(value).filter(([, each]) => each !== undefined)
  return `{${members.map(([name, each]) => `${JSON.stringify(name)}:${encode(each)}`).join(',')}}`
}
