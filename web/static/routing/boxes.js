// What the graph's boxes say.
/** @import { Binding, Feed, Kind } from '../api/types.js' */
/** @import { Link } from './topology.js' */
import { denial } from '../api/access.js'
import { edit } from '../actions/edit.js'
import { remove } from '../actions/remove.js'
import { feedState } from '../feeds/state.js'
import { button } from '../kit/button.js'
import { h } from '../kit/dom.js'
import { badge } from '../kit/figures.js'
import { compact, plural } from '../kit/format.js'
import { icon } from '../kit/icons.js'
import { hrefOf } from '../kit/links.js'

/** @param {number} n @param {string} word */
const trouble = (n, word) => n > 0 && h('span', { class: 'toned danger' }, ` · ${compact(n)} ${word}`)

/** @param {string} kind @param {any} described */
function counts(kind, described) {
  if (!described) return kind === 'subject' ? 'NATS subject' : kind
  const { stats } = described
  if (kind === 'exchange') return [`${compact(stats.published)} in`, trouble(stats.unrouted, 'unrouted')]
  if (kind === 'log') return `${compact(stats.messages)} kept`
  const held = compact(stats.ready + stats.leased + stats.delayed)
  return [`${held} ${described.paused ? 'held, paused' : 'held'}`, trouble(stats.dead, 'dead')]
}

/** @param {string} id @param {unknown} described */
export function placeBox(id, described) {
  const [kind, name] = /** @type {[Kind | 'subject', string]} */ (id.split(' '))
  const href = kind !== 'subject' && hrefOf(kind, name)
  return h(href ? 'a' : 'div', { class: `graph-place ${kind}`, href, title: id },
    icon(kind), h('b', {}, name), h('small', {}, counts(kind, described)))
}

/** @param {Binding} binding @param {() => void} refresh */
function editBinding(binding, refresh) {
  const { name, exchange, stats } = binding
  const discard = () => {
    dialog.close()
    remove('binding', { name: exchange, binding: name }, refresh)
  }
  const failures = stats.last_error
    ? ` An expression failed on ${plural(stats.errors)}, last with: ${stats.last_error}`
    : ''
  const dialog = edit('binding', binding, refresh, {
    intro: `Of the exchange ${exchange}. It has matched ${plural(stats.matched)} since the server started.${failures}`,
    extra: button('Delete', discard, { glyph: 'trash', look: 'quiet danger', off: denial('manage', exchange) }),
  })
}

/** @param {Binding | Feed} route */
function rule(route) {
  const parts = 'exchange' in route ? [route.fallback && 'otherwise', route.pattern === '' ? '""' : route.pattern] : []
  const expressions = [route.filter && `if ${route.filter}`, route.transform && `as ${route.transform}`]
  return [...parts, ...expressions].filter(Boolean).join(' ') || 'everything'
}

/** @param {Link} link @param {() => void} refresh */
export function linkBox({ binding, feed, to }, refresh) {
  const ends = h('span', { class: 'graph-ends' }, `to the ${to}`)
  if (binding) {
    const { errors, matched } = binding.stats
    const title = `Binding ${binding.name}: ${rule(binding)}`
    return h('button', { class: 'graph-link', type: 'button', title, onclick: () => editBinding(binding, refresh) },
      h('b', {}, binding.name),
      h('small', {}, compact(matched), trouble(errors, 'failed')),
      h('code', {}, rule(binding)), ends)
  }
  if (!feed) return null
  const { word, tone } = feedState(feed)
  const title = `Feed ${feed.name}: ${rule(feed)}`
  return h('a', { class: 'graph-link feed-link', href: hrefOf('feed', feed.name), title },
    h('b', {}, feed.name),
    h('small', {}, word === 'running' ? `feed · ${compact(feed.stats.moved)}` : badge(word, tone)),
    h('code', {}, rule(feed)), ends)
}
