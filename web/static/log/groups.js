/** @import { Group, GroupPartition, Log } from '../api/types.js' */
import { denial } from '../api/access.js'
import { call } from '../api/connection.js'
import { poll } from '../api/poll.js'
import { remove } from '../actions/remove.js'
import { button } from '../kit/button.js'
import { h, keyedList, render } from '../kit/dom.js'
import { badge, meter, tally } from '../kit/figures.js'
import { count, plural } from '../kit/format.js'
import { cursorPager } from '../kit/pager.js'
import { emptyState, loadingState, problemSlot } from '../kit/states.js'
import { table } from '../kit/table.js'
import { seek } from './positions.js'

const groupsShown = 10
const partitionsShown = 64

/** @param {Group} group */
function membership({ members, partitions, lag }) {
  if (members.length === 0) return badge('No members', lag > 0 ? 'danger' : 'neutral')
  const idle = members.length - new Set(partitions.flatMap(each => each.member ?? [])).size
  return badge(plural(members.length, 'member') + (idle > 0 ? `, ${count(idle)} without a partition` : ''), 'log')
}

/** @param {() => Log} log @param {() => void} refresh @returns {import('../kit/dom.js').Row<Group>} */
function groupCard(log, refresh) {
  const [head, note] = [h('div', { class: 'group-head' }), h('div', { class: 'card-foot' })]
  /** @param {GroupPartition} each */
  const progress = ({ partition, latest, lag }) => {
    const earliest = log().stats.partitions[partition]?.earliest ?? 0
    return meter(lag === 0 ? 1 : 1 - lag / (latest - earliest))
  }
  /** @param {GroupPartition} each */
  const committed = each => each.unset ? h('span', { class: 'muted' }, 'none') : count(each.committed)
  const rows = table({
    label: 'Progress by partition',
    key: (/** @type {GroupPartition} */ each) => each.partition,
    columns: [
      { label: 'Partition', cell: each => each.partition },
      { label: 'Member', look: 'member', cell: each => each.member ?? h('span', { class: 'muted' }, 'none') },
      { label: 'Read so far', look: 'fluid wide-only', cell: progress },
      { label: 'Committed', look: 'number offset', cell: committed },
      { label: 'Next', look: 'number offset wide-only', cell: each => count(each.latest) },
      { label: 'Lag', look: 'number offset', cell: each => tally(each.lag) },
    ],
  })
  return {
    element: h('div', { class: 'group' }, head, rows.element, note),
    update(group) {
      const off = denial('manage', group.log)
      const many = group.partitions.length > partitionsShown
      const removeGroup = () => remove('group', { name: group.log, group: group.name }, refresh)
      render(head, h('h3', {}, group.name), membership(group),
        h('span', { class: 'number muted' }, group.lag === 0 ? 'up to date' : `${plural(group.lag)} behind`),
        h('div', { class: 'row push' },
          button('Seek', () => seek(log(), group.name, refresh), { look: 'small', off }),
          button(`Delete the group ${group.name}`, removeGroup, { glyph: 'trash', look: 'small square danger', off })))
      const shown = many
        ? group.partitions.toSorted((a, b) => b.lag - a.lag).slice(0, partitionsShown)
        : group.partitions
      rows.update(shown, null)
      render(note,
        many && h('span', {}, `The ${partitionsShown} partitions that lag most, of ${count(group.partitions.length)}.`))
    },
  }
}

/** @type {import('../resource/frame.js').Tab<Log>} */
export const groupsTab = ({ view, current }) => {
  const [cards, instead] = [h('div'), h('div', {}, loadingState())]
  const problem = problemSlot()
  const pager = cursorPager(view, () => refresh())
  const show = keyedList(cards, (/** @type {Group} */ group) => group.name, () => groupCard(current, refresh))
  const refresh = poll(view.signal, async () => {
    const { items, next } = await call('groups.list', { name: view.name, max: groupsShown, after: pager.after() })
    show(items)
    pager.update(next)
    render(instead, items.length === 0 && emptyState('No groups', [
      'A group shares the partitions among its members, and remembers how far it has got. Its first poll creates it: ',
      h('code', {}, `tandem read ${view.name} --group NAME`),
    ]))
  }, problem.report)
  return {
    element: h('section', { class: 'card' },
      problem.element, cards, instead, h('div', { class: 'card-foot' }, pager.element)),
  }
}
