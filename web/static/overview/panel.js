// All logs, or all queues. The server sorts, searches and pages them, so thousands cost no more than a few.
/** @import { Activity, ActivityPage } from '../api/types.js' */
/** @import { Column } from '../kit/table.js' */
import { call } from '../api/connection.js'
import { createButton } from '../actions/edit.js'
import { sparkline } from '../kit/chart.js'
import { h, render, setText } from '../kit/dom.js'
import { badge, figure, tally } from '../kit/figures.js'
import { bytes, compact, count, rate } from '../kit/format.js'
import { icon } from '../kit/icons.js'
import { hrefOf } from '../kit/links.js'
import { countingPager } from '../kit/pager.js'
import { searchField } from '../kit/search.js'
import { emptyState } from '../kit/states.js'
import { table } from '../kit/table.js'
import { rateChart } from '../resource/history.js'

/** @typedef {'log' | 'queue'} Mode */

const size = 20

/** In full while it fits a column. @param {number | null | undefined} n */
const amount = n => (Number(n) < 1e6 ? count(n) : compact(n))

/**
 * @param {string} label
 * @param {'in' | 'out' | 'backlog' | 'messages' | 'bytes' | 'consumers'} sort
 * @param {string} hint
 * @returns {Column<Activity>}
 */
const numbers = (label, sort, hint, format = amount, look = '') =>
  ({ label, sort, hint, look: `number ${look}`, cell: row => tally(row[sort], format) })

/** @param {Activity} row */
function deadLink({ name, dead }) {
  if (dead > 0) return h('a', { class: 'badge danger', href: hrefOf('queue', name, { state: 'dead' }) }, amount(dead))
  return tally(0)
}

const modes = {
  log: {
    title: 'Logs',
    purpose: 'A log keeps messages in order, for any number of readers to replay.',
    figures: (/** @type {Activity} */ sums) => [
      figure('Messages', amount(sums.messages)),
      figure('Size', bytes(sums.bytes)),
      figure('Groups', count(sums.groups)),
      figure('Lag', amount(sums.backlog)),
    ],
    columns: [
      numbers('Read/s', 'out', 'Messages read a second', rate, 'wide-only'),
      numbers('Lag', 'backlog', 'What its groups have yet to read'),
      numbers('Messages', 'messages', 'Messages kept'),
      numbers('Size', 'bytes', 'As stored', bytes, 'wide-only'),
    ],
  },
  queue: {
    title: 'Queues',
    purpose: 'A queue hands each message to one worker, until it is acked.',
    figures: (/** @type {Activity} */ sums) => [
      figure('Ready', amount(sums.ready)),
      figure('Leased', amount(sums.leased)),
      figure('Delayed', amount(sums.delayed)),
      figure('Dead', amount(sums.dead), sums.dead > 0 && 'danger'),
    ],
    columns: [
      numbers('Acked/s', 'out', 'Messages acked a second', rate, 'wide-only'),
      numbers('Depth', 'backlog', 'Ready, leased and delayed'),
      { label: 'Dead', sort: 'dead', look: 'number', cell: deadLink },
      numbers('Consumers', 'consumers', 'Consumers present', count, 'wide-only'),
    ],
  },
}

/** @param {Mode} mode @returns {Column<Activity>[]} */
const columnsOf = mode => [
  {
    label: 'Name', sort: 'name', look: 'fluid',
    cell: ({ name, paused }) => h('div', { class: 'named' },
      h('a', { href: hrefOf(mode, name), title: name }, name), paused && badge('paused', mode)),
  },
  { label: 'Last minute', look: 'trend', cell: row => sparkline(row.trend, mode) },
  numbers('In/s', 'in', 'Messages published a second', rate),
  ...modes[mode].columns,
]

/** @param {import('../shell/router.js').View} view @param {Mode} mode @param {() => void} reload */
export function modePanel(view, mode, reload) {
  const { title, purpose } = modes[mode]
  const kind = `${mode}s`
  const [sortBy, searchFor, skipBy] = ['sort', 'search', 'skip'].map(parameter => `${kind}.${parameter}`)
  const columns = columnsOf(mode)
  const order = () => {
    const text = view.query.get(sortBy) ?? ''
    const sort = columns.find(column => column.sort === text.replace(/^-/, ''))?.sort ?? 'name'
    return { sort, desc: text.startsWith('-') }
  }
  const onSort = (/** @type {string} */ field) => {
    const desc = field === order().sort ? !order().desc : field !== 'name'
    view.setQuery({ [sortBy]: (desc ? '-' : '') + field, [skipBy]: null })
    reload()
  }
  const [total, figures, chart] = [h('span', { class: 'muted number' }), h('dl', { class: 'stats' }), rateChart(mode)]
  const sums = h('div', { class: 'card-body stack' }, figures, chart.element)
  const rows = table({ label: title, columns, key: row => row.name, onSort })
  const pager = countingPager(view, { parameter: skipBy, size, reload })

  return {
    element: h('section', { class: `card mode ${mode}`, 'aria-label': title },
      h('div', { class: 'card-head' },
        h('h2', {}, icon(mode), title, total),
        searchField(view, { label: `Search ${kind}`, parameter: searchFor, resets: skipBy, reload }),
        createButton(mode)),
      sums,
      rows.element,
      pager.element),
    /** Returns how many there are. */
    async load() {
      const [search, asked] = [view.query.get(searchFor) ?? '', order()]
      /** @type {[ActivityPage, import('../api/types.js').History]} */
      const [page, history] = await Promise.all([
        call('activity.list', { kind, search, ...asked, skip: pager.skip(), max: size }),
        call('activity.history', { kind }),
      ])
      setText(total, count(page.total))
      sums.hidden = page.total === 0
      render(figures, modes[mode].figures(page.sums))
      chart.update(history)
      const empty = page.total === 0
        ? emptyState(`No ${kind} yet`, purpose)
        : emptyState('No match', `No ${mode} has “${search}” in its name.`)
      rows.update(page.items, empty, asked)
      pager.update(page.matched)
      return page.total
    },
  }
}
