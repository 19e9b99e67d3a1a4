/** @import { Destination, Kind } from '../api/types.js' */
import { h } from './dom.js'
import { icon } from './icons.js'

/** @param {Kind | 'feed'} kind @param {string} name @param {Record<string, string>} [query] */
export const hrefOf = (kind, name, query) => `#/${kind}s/${name}${query ? `?${new URLSearchParams(query)}` : ''}`

/** @param {Destination} to */
export const kindAndName = to => /** @type {[Kind | 'subject', string]} */ (Object.entries(to)[0])

/** A name in the colour of its kind, which leads to its page. @param {Destination} to */
export function placeLink(to) {
  const [kind, name] = kindAndName(to)
  const href = kind !== 'subject' && hrefOf(kind, name)
  return h(href ? 'a' : 'span', { class: `place ${kind}`, href, title: `${kind} ${name}` },
    icon(kind), h('span', {}, name))
}
