// The routes as a graph. It draws a page of them at a time, so that thousands stay readable.
/** @import { Trace } from '../api/types.js' */
/** @import { Box } from './layout.js' */
/** @import { Link, Topology } from './topology.js' */
import { poll } from '../api/poll.js'
import { createButton } from '../actions/edit.js'
import { button } from '../kit/button.js'
import { h, keyedList, render, svg } from '../kit/dom.js'
import { countingPager } from '../kit/pager.js'
import { searchField } from '../kit/search.js'
import { emptyState, loadingState, problemSlot } from '../kit/states.js'
import { linkBox, placeBox } from './boxes.js'
import { layOut } from './layout.js'
import { bindingId, describeStores, downstream, loadTopology, placeId } from './topology.js'
import { tracePanel } from './trace.js'

const linksShown = 30

/** The ids of all that a tried message passes. @param {Trace} trace */
function pathOf({ bindings, destinations }) {
  const reached = new Set(destinations.map(placeId))
  const taken = bindings.filter(({ outcome, to }) =>
    outcome === 'taken' || (outcome === 'transform_failed' && reached.has(placeId(to))))
  const hops = taken.flatMap(({ exchange, binding, to }) =>
    [placeId({ exchange }), bindingId(exchange, binding), placeId(to)])
  return new Set([...reached, ...hops])
}

/** @param {Link} link @param {string} text In lower case. */
const mentions = ({ id, from, to, binding, feed }, text) =>
  [id, from, to, binding?.pattern, (binding ?? feed)?.filter].join('\n').toLowerCase().includes(text)

/** @param {import('../shell/router.js').View} view @param {string} [root] Only what this exchange leads to. */
export function routeGraph(view, root) {
  const [wires, layer, instead] = [svg('svg', { 'aria-hidden': 'true' }), h('div'), h('div', {}, loadingState())]
  const canvas = h('div', { class: 'graph' }, wires, layer)
  const scroller = h('div', { class: 'graph-scroll', hidden: true }, canvas)
  const problem = problemSlot()
  /** @type {Topology} */
  let topology = { exchanges: new Map(), links: [], partial: false }
  /** @type {Map<string, unknown>} */
  let stores = new Map()
  /** @type {Set<string> | null} */
  let path = null
  /** What feeds lead on to from the path. A trace does not say whether they take the message. @type {Set<string>} */
  let untried = new Set()
  let loaded = false

  const showBoxes = keyedList(layer, (/** @type {Box} */ box) => box.id, () => {
    const element = h('div')
    /** @param {Box} box */
    const update = ({ id, column, x, y, width, link, apart }) => {
      const highlight = !path || untried.has(id) ? '' : path.has(id) ? 'on-path' : 'off-path'
      element.className = `graph-box ${highlight} ${apart ? 'apart' : ''}`
      const place = { '--column': column, '--x': `${x}px`, '--y': `${y}px`, '--width': `${width}px` }
      Object.entries(place).forEach(([property, value]) => element.style.setProperty(property, String(value)))
      const described = id.startsWith('exchange ') ? topology.exchanges.get(id.split(' ')[1]) : stores.get(id)
      render(element, link ? linkBox(link, refresh) : placeBox(id, described))
    }
    return { element, update }
  })

  function draw() {
    const search = view.query.get('search')?.toLowerCase()
    const found = search ? topology.links.filter(link => mentions(link, search)) : topology.links
    const onPath = (/** @type {Link} */ link) => Number(path?.has(link.id) ?? 0)
    const ranked = found.length > linksShown ? found.toSorted((a, b) => onPath(b) - onPath(a)) : found
    const links = ranked.slice(pager.skip(), pager.skip() + linksShown)
    const onward = downstream(links.filter(link => link.feed), path ?? [])
    untried = new Set(onward.flatMap(link => [link.id, link.to ?? '']).filter(id => !path?.has(id)))
    const { boxes, wire, width, height } = layOut(links)
    const lines = links.toSorted((a, b) => onPath(a) - onPath(b)).flatMap(link => {
      const [from, middle, to] = [link.from, link.id, link.to ?? ''].map(id => boxes.get(id))
      if (!from || !middle || !to) return []
      return svg('path', { class: onPath(link) ? 'on-path' : null, d: wire(from, middle) + wire(middle, to) })
    })
    canvas.style.setProperty('--width', `${width}px`)
    canvas.style.setProperty('--height', `${height}px`)
    scroller.hidden = links.length === 0
    render(wires, lines)
    showBoxes([...boxes.values()])
    render(instead,
      links.length === 0 && (search ? emptyState('No match', 'No name, pattern or filter has that text.')
        : emptyState('No routes yet',
          'An exchange passes each message on by its bindings: to logs, queues, other exchanges and NATS subjects.')),
      topology.partial && h('p', { class: 'card-foot' },
        h('span', {}, 'There are more routes than this page loads. The page of an exchange loads only its own.')))
    pager.update(found.length)
    return [...boxes.keys()]
  }

  async function show() {
    if (!loaded) return
    stores = await describeStores(draw())
    draw()
  }
  const redraw = () => show().catch(problem.report)
  const pager = countingPager(view, { parameter: 'skip', size: linksShown, reload: redraw })
  const refresh = poll(view.signal, async () => {
    topology = await loadTopology(root)
    loaded = true
    await show()
  }, problem.report)

  const tracer = tracePanel(view, root, tried => {
    path = tried && pathOf(tried)
    if (tried) view.setQuery({ skip: null })
    redraw()
  })

  return h('div', { class: 'stack' }, tracer.element,
    h('section', { class: 'card routes' },
      h('div', { class: 'card-head' },
        h('h2', {}, 'Routes'),
        h('span', { class: 'muted wide-only' }, 'Bindings count since the server started.'),
        searchField(view, { label: 'Search routes', parameter: 'search', resets: 'skip', reload: redraw }),
        button('Try a message', tracer.open, { glyph: 'play' }),
        createButton('binding', { values: { name: root }, done: refresh })),
      problem.element, scroller, instead, pager.element))
}
