// What the token allows. The server decides; this only lets a page say so beforehand.

/** @typedef {'view' | 'publish' | 'consume' | 'manage'} Action */
/**
 * @typedef {object} Identity
 * @property {string} name
 * @property {boolean} admin
 * @property {boolean} open The server asks for no token.
 * @property {Partial<Record<Action, string[] | null>>} allow
 */

/** @type {Identity} */
let current = { name: '', admin: false, open: false, allow: {} }

/** Stands in while the server cannot say, so that no page claims that a permission is missing. @type {Identity} */
export const unknownIdentity = {
  name: '', admin: false, open: false,
  allow: { view: ['#'], publish: ['#'], consume: ['#'], manage: ['#'] },
}

export const identity = () => current

/** @param {Identity} next */
export function setIdentity(next) {
  current = next
}

/** @param {string} pattern @param {string} name */
export function matches(pattern, name) {
  const words = name ? name.split('.') : []
  // fits[n] says whether the pattern so far matches the first n words.
  let fits = [true, ...words.map(() => false)]
  for (const part of pattern ? pattern.replace(/(^|\.)>$/, '$1*.#').split('.') : []) {
    const [before, first] = [fits, fits.indexOf(true)]
    fits = before.map((_, n) => {
      if (part === '#') return first >= 0 && n >= first
      return n > 0 && before[n - 1] && (part === '*' || part === words[n - 1])
    })
  }
  return fits[words.length]
}

/** The log and the share group of a queue that follows a log, or null for any other name. @param {string} name */
export function followed(name) {
  const found = /^(.+)~~share\.(.+)$/.exec(name)
  return found && { log: found[1], group: found[2] }
}

/**
 * Why the token may not take an action on a name, or without a name on anything. It is '' if it may.
 * A queue that follows a log goes by that log's name.
 * @param {Exclude<Action, 'view'>} action
 * @param {string} [name]
 */
export function denial(action, name) {
  const patterns = current.allow[action] ?? []
  const guarded = name && (followed(name)?.log ?? name)
  if (current.admin || patterns.some(pattern => guarded === undefined || matches(pattern, guarded))) return ''
  const where = guarded === undefined ? '' : ` on ${guarded}`
  return `The token “${current.name}” lacks the ${action} permission${where}.`
}
