/** @import { Feed } from '../api/types.js' */
/** @import { Column } from '../kit/table.js' */
import { denial } from '../api/access.js'
import { act } from '../actions/ask.js'
import { createButton, edit } from '../actions/edit.js'
import { remove } from '../actions/remove.js'
import { button } from '../kit/button.js'
import { h } from '../kit/dom.js'
import { badge, meter, tally } from '../kit/figures.js'
import { explain } from '../kit/format.js'
import { icon } from '../kit/icons.js'
import { placeLink } from '../kit/links.js'
import { listing } from '../kit/listing.js'
import { emptyState } from '../kit/states.js'
import { feedState } from './state.js'

export const styles = ['feeds/feeds.css']

/** @param {Feed} feed */
function description(feed) {
  const { word, tone, why } = feedState(feed)
  return h('div', { class: 'feed' },
    h('div', { class: 'row' }, h('b', {}, feed.name), badge(word, tone)),
    h('div', { class: 'row' }, placeLink({ log: feed.log }), icon('arrow'), placeLink(feed.to),
      feed.filter && h('code', { title: 'Filter' }, `if ${feed.filter}`),
      feed.transform && h('code', { title: 'Transform' }, `as ${feed.transform}`)),
    why && h('p', { class: tone === 'danger' ? 'toned danger' : 'muted' }, explain(why)))
}

/** @param {Feed} feed @param {() => void} refresh */
function actions(feed, refresh) {
  const { name, paused } = feed
  const [off, look, verb] = [denial('manage', name), 'small square', paused ? 'Resume' : 'Pause']
  const request = { op: 'feeds.patch', fields: { name, paused: !paused } }
  const toggle = () => act(request, `${verb}d the feed ${name}.`).then(refresh)
  return [
    button(`${verb} ${name}`, toggle, {
      glyph: paused ? 'play' : 'pause', look, off: off || (feed.stats.state === 'done' && 'It has reached its end.'),
    }),
    button(`Edit ${name}`, () => edit('feed', feed, refresh), { glyph: 'edit', look, off }),
    button(`Delete ${name}`, () => remove('feed', { name }, refresh), { glyph: 'trash', look: `${look} danger`, off }),
  ]
}

/** @param {import('../shell/router.js').View} view */
export function mount(view) {
  /** @type {Column<Feed>[]} */
  const columns = [
    { label: 'Feed', look: 'prose', cell: description },
    {
      label: 'Progress', look: 'log progress wide-only',
      cell: ({ stats }) => meter(stats.lag === 0 ? 1 : stats.passed / (stats.passed + stats.lag)),
    },
    { label: 'Moved', look: 'number wide-only', cell: ({ stats }) => tally(stats.moved) },
    { label: 'Lag', look: 'number', hint: 'Offsets that it has yet to look at', cell: ({ stats }) => tally(stats.lag) },
    { label: 'Actions', look: 'actions', cell: feed => actions(feed, refresh) },
  ]
  const { element, refresh } = listing(view, {
    noun: 'feeds', columns, key: feed => feed.name, only: () => view.name,
    empty: name => (name ? emptyState(`There is no feed ${name}`, 'It may have been deleted.')
      : emptyState('No feeds',
        'Make one to work off a log with competing consumers, to replay a stretch of it, or to keep a filtered copy.')),
  })

  view.root.append(
    h('header', { class: 'page-head' },
      h('div', {},
        h('h1', {}, 'Feeds'),
        h('p', {}, 'A feed moves each message of a log into a queue or another log, exactly once.')),
      view.name
        ? h('a', { class: 'button', href: '#/feeds' }, 'Show all feeds')
        : createButton('feed', { done: refresh }, 'primary')),
    element)
}
