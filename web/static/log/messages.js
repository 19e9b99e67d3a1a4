// A log's messages: its live end, or pages from a place.
/** @import { Log, LogMessage } from '../api/types.js' */
/** @import { Fact } from '../messages/list.js' */
import { denial } from '../api/access.js'
import { call } from '../api/connection.js'
import { poll } from '../api/poll.js'
import { position, positionHint } from '../api/position.js'
import { curlButton } from '../actions/ask.js'
import { button, choiceButtons } from '../kit/button.js'
import { h, render } from '../kit/dom.js'
import { badge } from '../kit/figures.js'
import { count } from '../kit/format.js'
import { hrefOf } from '../kit/links.js'
import { cursorPager } from '../kit/pager.js'
import { emptyState, loadingState, problemSlot } from '../kit/states.js'
import { messageList } from '../messages/list.js'
import { filterField, firstMatches, pageBytes, pageSize, toolbar } from '../messages/search.js'
import { idOf, lookBack, Tail } from './tail.js'

const tailEvery = 500

/** @param {LogMessage} message @returns {Fact[]} */
function facts(message) {
  const link = hrefOf('log', message.log, {
    partition: String(message.partition), from: String(message.offset), open: idOf(message),
  })
  return [
    ['Partition', message.partition],
    ['Offset', [`${message.offset}  `, h('a', { href: link }, 'Browse from here')]],
  ]
}

/** @param {Tail} tail @param {boolean} paused */
function tailStatus(tail, paused) {
  if (paused) {
    return [badge('Paused'), `The log goes on; this list holds still.${tail.sampled ? ' It is a sample.' : ''}`]
  }
  if (tail.sampled) {
    return [badge('Sampled', 'strong'), 'More arrived than a page can show. Browse, or filter, to see each one.']
  }
  return [badge('Live', 'good'), 'Newest first.']
}

/** @param {boolean} live @param {boolean} searching @param {boolean} more */
function nothingFound(live, searching, more) {
  if (live && searching) {
    return emptyState('Waiting for a match',
      `None of the newest messages matches. This looks back ${count(lookBack)} at most; Browse searches the whole log.`)
  }
  if (live) return emptyState('Waiting for messages', 'They appear here as they are published.')
  if (more) return emptyState('No match so far', 'The search has not reached the end. Next searches on.')
  return emptyState(searching ? 'No message matches' : 'No messages', 'From that place to the end of the log.')
}

/** @type {import('../resource/frame.js').Tab<Log>} */
export const messagesTab = ({ view, current }) => {
  const { name, query } = view
  const unreadable = denial('consume', name)
  if (unreadable) return { element: h('div', { class: 'card' }, emptyState('The messages are hidden', unreadable)) }

  const field = (/** @type {string} */ parameter, /** @type {string} */ label, /** @type {string} */ title) =>
    h('input', {
      class: 'input short', name: parameter, value: query.get(parameter), placeholder: label, 'aria-label': label,
      title, autocomplete: 'off', spellcheck: 'false',
    })
  const from = field('from', 'From', positionHint)
  const key = field('key', 'Key', 'Only messages with this key')
  const filter = filterField(query.get('filter'))
  const partition = h('select', { class: 'input short', name: 'partition', 'aria-label': 'Partition' },
    h('option', { value: '' }, 'All partitions'))
  const modes = h('div', { class: 'segments', role: 'group', 'aria-label': 'Mode' })
  const bar = h('div', { class: 'list-bar' })
  const problem = problemSlot()
  const pager = cursorPager(view, () => start())
  const list = messageList(view, { place: 'Partition:offset', idOf, facts, onOpen: () => live() && pause(true) })

  const live = () => !query.has('from')
  const searching = () => query.has('filter') || query.has('key')
  const selection = () => ({
    name,
    partition: query.has('partition') ? Number(query.get('partition')) : undefined,
    key: query.get('key') ?? undefined,
    filter: query.get('filter') ?? undefined,
  })
  const read = (/** @type {string | undefined} */ after) => ({
    ...selection(), from: after ?? position(query.get('from') ?? 'latest'), max: pageSize, max_bytes: pageBytes,
  })
  const request = () => ({ op: 'logs.read', fields: { ...read(pager.after()), wait: live() ? '30s' : undefined } })
  let tail = new Tail(selection())
  let run = new AbortController()

  function draw() {
    const paused = query.has('paused')
    from.hidden = live()
    const choices = choiceButtons([['live', 'Live tail'], ['browse', 'Browse']], live() ? 'live' : 'browse',
      mode => search(mode === 'live'))
    render(modes, choices)
    render(bar, h('p', {}, live() ? tailStatus(tail, paused) : `Oldest first. From takes ${positionHint}`),
      live() && button(paused ? 'Resume' : 'Pause', () => pause(!paused),
        { glyph: paused ? 'play' : 'pause', look: 'small' }))
  }

  /** @param {boolean} paused */
  function pause(paused) {
    view.setQuery(paused ? { paused: 1 } : { paused: null, open: null })
    draw()
  }

  /** @param {AbortSignal} signal */
  function follow(signal) {
    const mine = new Tail(selection())
    tail = mine
    let shown = false
    const held = () => signal.aborted || (shown && query.has('paused'))
    poll(signal, async () => {
      if (!held()) await mine.advance(current().partitions)
      if (held()) return
      shown = true
      list.update(mine.messages, nothingFound(true, searching(), false))
      draw()
    }, error => {
      problem.report(error)
      if (error && !shown) list.update([], null)
    }, tailEvery)
  }

  /** @param {AbortSignal} signal */
  async function browse(signal) {
    const readPage = (/** @type {string | undefined} */ after) =>
      call('logs.read', read(after)).then(page => ({ messages: page.messages, next: page.more ? page.next : null }))
    const { messages, next, error } = await firstMatches(readPage, pager.after(), () => !signal.aborted)
    if (signal.aborted) return
    problem.report(error)
    list.update(messages, !error && nothingFound(false, searching(), Boolean(next)))
    pager.update(next)
  }

  function start() {
    run.abort()
    run = new AbortController()
    const signal = AbortSignal.any([view.signal, run.signal])
    if (live()) follow(signal)
    else browse(signal)
    draw()
  }

  function search(tailing = live()) {
    from.value = from.value.trim() || 'earliest'
    view.setQuery({
      from: tailing ? null : from.value,
      partition: partition.value, key: key.value, filter: filter.value.trim(), paused: null,
    }, { push: true })
    pager.reset()
    pager.update(null)
    list.update([], loadingState('Searching…'))
    start()
  }

  start()
  return {
    element: h('section', { class: 'card' },
      toolbar(search, modes, from, partition, key, filter), bar, problem.element, list.element,
      h('div', { class: 'card-foot' }, curlButton(request, 'small quiet'), pager.element)),
    update({ partitions }) {
      partition.hidden = partitions === 1
      for (let i = partition.length - 1; i < partitions; i++) {
        partition.append(h('option', { value: i, selected: String(i) === query.get('partition') }, `Partition ${i}`))
      }
    },
  }
}
