// What the pages of a log, a queue and an exchange share.
/** @import { Kind } from '../api/types.js' */
/** @import { Child } from '../kit/dom.js' */
/** @import { View } from '../shell/router.js' */
import { denial } from '../api/access.js'
import { call } from '../api/connection.js'
import { isKind } from '../api/error.js'
import { poll } from '../api/poll.js'
import { create, edit } from '../actions/edit.js'
import { publishButton } from '../actions/publish.js'
import { remove } from '../actions/remove.js'
import { button, choiceButtons } from '../kit/button.js'
import { fill, h, render } from '../kit/dom.js'
import { icon } from '../kit/icons.js'
import { emptyState, loadingState, problemSlot } from '../kit/states.js'
import { settingsTab } from './settings.js'

/**
 * @template R
 * @typedef {object} Context
 * @property {View} view Its signal aborts when the tab is left.
 * @property {() => R} current The resource as last seen.
 * @property {() => void} refresh
 */

/** @template R @typedef {(context: Context<R>) => { element: Element, update?: (resource: R) => void }} Tab */

/**
 * @template R
 * @typedef {object} Layout
 * @property {Kind} kind
 * @property {(resource: R) => Child} summary A line under the name.
 * @property {(resource: R, refresh: () => void) => Child} [actions] Buttons beside Publish, Edit and Delete.
 * @property {(resource: R, history: import('../api/types.js').History | null) => Child} figures
 * @property {ReturnType<typeof import('./history.js').historyChart>[]} charts
 * @property {Record<string, Tab<R>>} tabs By label. Settings is added.
 */

/**
 * @template {{ name: string }} R
 * @param {View} view
 * @param {Layout<R>} layout
 * @param {Omit<Context<R>, 'view'>} context
 */
function tabStrip(view, layout, context) {
  /** @type {Record<string, Tab<R>>} */
  const tabs = { ...layout.tabs, Settings: settingsTab(layout.kind) }
  const labels = Object.keys(tabs)
  const [strip, panel] = [h('div', { class: 'tabs', role: 'group', 'aria-label': 'View' }), h('div')]
  let visit = new AbortController()
  /** @type {ReturnType<Tab<R>>} */
  let shown
  const show = () => {
    const label = labels.find(each => each.toLowerCase() === view.query.get('tab')) ?? labels[0]
    visit.abort()
    visit = new AbortController()
    render(strip, choiceButtons(labels.map(each => [each, each]), label, choose))
    shown = tabs[label]({ ...context, view: { ...view, signal: AbortSignal.any([view.signal, visit.signal]) } })
    shown.update?.(context.current())
    fill(panel, h('h2', { class: 'unseen' }, label), shown.element)
  }
  const choose = (/** @type {string} */ label) => {
    view.setQuery({ tab: label === labels[0] ? null : label.toLowerCase(), after: null, open: null }, { push: true })
    show()
  }
  show()
  return {
    element: h('div', { class: 'stack' }, strip, panel),
    update: () => shown.update?.(context.current()),
    close: () => visit.abort(),
  }
}

/** @param {Kind} kind @param {string} name @param {() => void} done */
function missing(kind, name, done) {
  return h('div', { class: 'card' }, emptyState(`There is no ${kind} ${name}`, 'It may have been deleted.',
    button('Create it', () => create(kind, { values: { name }, done }), { off: denial('manage', name) }),
    h('a', { class: 'button quiet', href: '#/' }, 'Go to the overview')))
}

/** @template {{ name: string, created?: string }} R @param {View} view @param {Layout<R>} layout */
export function resourcePage(view, layout) {
  const { kind, charts } = layout
  const { name } = view
  const home = kind === 'exchange' ? { href: '#/routing', label: 'Routing' } : { href: '#/', label: 'Overview' }
  const summary = h('div', { class: 'row summary' })
  const actions = h('div', { class: 'row' })
  const figures = h('dl', { class: 'stats card-body' })
  const metrics = h('section', { class: 'card' },
    figures, charts.length > 0 && h('div', { class: 'charts' }, charts.map(chart => chart.element)))
  const body = h('div', { class: 'stack' }, loadingState())
  const problem = problemSlot()
  /** @type {R} */
  let resource
  /** @type {ReturnType<typeof tabStrip> | null} */
  let tabs = null
  const closeTabs = () => {
    tabs?.close()
    tabs = null
  }

  const load = async () => {
    const [found, history] = await Promise.all([
      call(`${kind}s.get`, { name }),
      charts.length > 0 ? call('activity.history', { kind: `${kind}s`, name }) : null,
    ])
    if (view.signal.aborted) return
    // A name that was made again is a new thing, which knows none of the old one's cursors.
    if (found.created !== resource?.created) closeTabs()
    resource = found
    const off = denial('manage', name)
    render(summary, layout.summary(resource))
    render(actions,
      publishButton(kind, name, refresh),
      layout.actions?.(resource, refresh),
      button('Edit', () => edit(kind, resource, refresh), { glyph: 'edit', off }),
      button(`Delete the ${kind}`, () => remove(kind, { name }, () => (location.hash = home.href)),
        { glyph: 'trash', look: 'square danger', off }))
    render(figures, layout.figures(resource, history))
    charts.forEach(chart => chart.update(history))
    if (tabs) return tabs.update()
    tabs = tabStrip(view, layout, { current: () => resource, refresh })
    fill(body, metrics, tabs.element)
  }
  const refresh = poll(view.signal, load, error => {
    const gone = isKind(error, 'not_found')
    problem.report(gone ? null : error)
    if (!error || (tabs && !gone)) return
    if (tabs) fill(body)
    closeTabs()
    fill(summary)
    fill(actions)
    render(body, gone && missing(kind, name, refresh))
  })

  view.root.classList.add(kind)
  view.root.append(
    h('header', { class: 'page-head' },
      h('div', { class: 'naming' },
        h('div', { class: 'crumbs' },
          h('a', { href: home.href }, home.label), icon('chevron'), h('span', { class: 'toned' }, icon(kind), kind)),
        h('h1', {}, name),
        summary),
      actions),
    problem.element,
    body)
}
