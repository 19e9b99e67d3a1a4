// Browses a queue without consuming from it.
/** @import { Queue, QueueMessage } from '../api/types.js' */
import { denial } from '../api/access.js'
import { call } from '../api/connection.js'
import { curlButton } from '../actions/ask.js'
import { button, choiceButtons } from '../kit/button.js'
import { h, render } from '../kit/dom.js'
import { compact, count } from '../kit/format.js'
import { cursorPager } from '../kit/pager.js'
import { emptyState, problemSlot } from '../kit/states.js'
import { messageList } from '../messages/list.js'
import { filterField, firstMatches, pageBytes, pageSize, toolbar } from '../messages/search.js'
import { purge, redrive } from './bulk.js'
import { checkboxSelection } from './selection.js'
import { queueFacts, statusCell } from './status.js'

const states = /** @type {const} */ (['all', 'ready', 'leased', 'delayed', 'dead'])

/** @param {Queue} queue @param {typeof states[number]} state */
const held = ({ stats }, state) =>
  (state === 'all' ? stats.ready + stats.leased + stats.delayed + stats.dead : stats[state])

/** It differs whenever the queue's messages may. @param {Queue} queue */
const fingerprint = ({ stats }) => [stats.published, stats.ready, stats.leased, stats.delayed, stats.dead].join()

/** @param {string} state @param {boolean} filtered @param {boolean} more */
function nothingFound(state, filtered, more) {
  if (more) return emptyState('No match so far', 'The search has not reached the end. Next searches on.')
  if (filtered) return emptyState('No message matches', 'A filter that fails on a message does not match it.')
  if (state === 'dead') {
    return emptyState('No dead messages',
      'One that runs out of attempts, expires or is rejected is kept here, with the reason.')
  }
  return emptyState(state === 'all' ? 'No messages' : `No ${state} messages`,
    'A queue forgets a message once it is acked.')
}

/** @type {import('../resource/frame.js').Tab<Queue>} */
export const messagesTab = ({ view, current, refresh }) => {
  const { name, query } = view
  const state = () => states.find(each => each === query.get('state')) ?? 'all'
  const selection = () => ({ name, state: state(), filter: query.get('filter') || undefined })
  const peek = (/** @type {string | undefined} */ after) =>
    ({ ...selection(), after, max: pageSize, max_bytes: pageBytes })
  const unreadable = denial('consume', name)
  const choices = h('div', { class: 'segments', role: 'group', 'aria-label': 'State' })
  const bar = h('div', { class: 'list-bar' })
  const filter = filterField(query.get('filter'))
  const problem = problemSlot()
  const picked = checkboxSelection(() => draw())
  const pager = cursorPager(view, () => load())
  const list = messageList(view, {
    place: 'Seq', idOf: (/** @type {QueueMessage} */ message) => String(message.seq),
    facts: queueFacts, status: { label: 'State', cell: statusCell }, boxes: picked,
  })
  let loads = 0
  let loading = false
  let loadedAt = ''

  async function load() {
    if (unreadable) return list.update([], emptyState('The messages are hidden', unreadable))
    const mine = ++loads
    const wanted = () => mine === loads && !view.signal.aborted
    loading = true
    loadedAt = fingerprint(current())
    const readPage = (/** @type {string | undefined} */ after) => call('queues.peek', peek(after))
    const { messages, next, error } = await firstMatches(readPage, pager.after(), wanted)
    if (!wanted()) return
    loading = false
    if (error) loadedAt = ''
    problem.report(error)
    list.update(messages, !error && nothingFound(state(), query.has('filter'), Boolean(next)))
    pager.update(next)
    picked.keepOnly(messages)
  }

  const search = (chosen = /** @type {string} */ (state())) => {
    view.setQuery({ state: chosen === 'all' ? null : chosen, filter: filter.value.trim() }, { push: true })
    pager.reset()
    picked.clear()
    load()
  }
  const afterChange = () => {
    picked.clear()
    refresh()
    load()
  }

  function draw() {
    const [queue, seqs, denied] = [current(), picked.seqs(), denial('manage', name)]
    const none = seqs.length === 0 && 'Select some messages first.'
    const every = query.has('filter') ? 'matching' : 'all'
    const ofState = state() === 'all' ? '' : ` ${state()}`
    const mayBeDead = state() === 'dead' || state() === 'all'
    render(choices, choiceButtons(states.map(each => [each, [
      each[0].toUpperCase() + each.slice(1),
      h('span', { class: each === 'dead' && queue.stats.dead > 0 ? 'count danger' : 'count' },
        compact(held(queue, each))),
    ]]), state(), search))
    render(bar,
      h('p', {}, seqs.length > 0 ? `${count(seqs.length)} selected` : 'Looking consumes nothing.'),
      mayBeDead && button('Redrive selected', () => redrive({ ...selection(), seqs }, afterChange),
        { look: 'small', off: denied || none }),
      button('Purge selected', () => purge({ ...selection(), seqs }, afterChange),
        { look: 'small', off: denied || none }),
      mayBeDead && button(`Redrive ${every} dead`, () => redrive(selection(), afterChange),
        { glyph: 'replay', look: 'small', off: denied || (queue.stats.dead === 0 && 'No message is dead.') }),
      button(`Purge ${every}${ofState}`, () => purge(selection(), afterChange), {
        glyph: 'trash', look: 'small danger',
        off: denied || (held(queue, state()) === 0 && 'There is nothing to purge.'),
      }))
  }

  load()
  return {
    element: h('section', { class: 'card' },
      toolbar(search, choices, filter), bar, problem.element, list.element,
      h('div', { class: 'card-foot' },
        curlButton(() => ({ op: 'queues.peek', fields: peek(pager.after()) }), 'small quiet'),
        button('Refresh', load, { glyph: 'replay', look: 'small quiet' }),
        pager.element)),
    update(queue) {
      draw()
      // The rows hold still for whoever is using them, and a search is not repeated unasked.
      const inUse = picked.seqs().length > 0 || query.has('filter')
        || list.element.querySelector('.message-details, .message:hover, :focus-visible')
      if (!inUse && !loading && fingerprint(queue) !== loadedAt) load()
    },
  }
}
