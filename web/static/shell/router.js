// Shows the page that the URL's hash names: #/queues/jobs?state=dead.
import { identity } from '../api/access.js'
import { connectionState, watchConnection } from '../api/connection.js'
import { h } from '../kit/dom.js'
import { emptyState, errorState, loadingState } from '../kit/states.js'
import { signInForm } from './signin.js'

/**
 * A page is a module, loaded when it is first visited. It is mounted once the connection is live, and stays
 * while the connection is lost. A link, Back or a change of what the token allows mounts it afresh.
 * @typedef {object} Page
 * @property {string[]} [styles] Style sheets to load first, relative to /ui/. They apply to this page only.
 * @property {(view: View) => void | Promise<void>} mount Fills view.root. What it throws is shown in its place.
 */

/**
 * @typedef {object} View
 * @property {HTMLElement} root Empty, and in the document.
 * @property {string} name What follows the section in the path, such as a queue's name.
 * @property {URLSearchParams} query The view's state. Change it with setQuery.
 * @property {AbortSignal} signal Aborts when the visitor goes to another view, but not when the tab closes: see
 *   pagehide.
 * @property {(changes: Record<string, string | number | null>, options?: { push?: boolean }) => void} setQuery
 *   Writes to the URL without mounting again. Null or '' removes a parameter; push makes a step for Back.
 */

/** @type {Record<string, { title: string, named?: boolean, load: () => Promise<Page> }>} */
const routes = {
  '': { title: 'Overview', load: () => import('../overview/page.js') },
  compare: { title: 'Compare', load: () => import('../compare/page.js') },
  logs: { title: 'Log', named: true, load: () => import('../log/page.js') },
  queues: { title: 'Queue', named: true, load: () => import('../queue/page.js') },
  exchanges: { title: 'Exchange', named: true, load: () => import('../routing/exchange.js') },
  routing: { title: 'Routing', load: () => import('../routing/page.js') },
  feeds: { title: 'Feeds', load: () => import('../feeds/page.js') },
  transactions: { title: 'Transactions', load: () => import('../transactions/page.js') },
  tokens: { title: 'Tokens', load: () => import('../tokens/page.js') },
}

/** @type {Map<string, Promise<unknown>>} */
const sheets = new Map()

/** @param {string} path */
function loadSheet(path) {
  const loaded = sheets.get(path) ?? new Promise((resolve, reject) => {
    const onerror = () => {
      sheets.delete(path)
      reject(new Error(`Could not load ${path}. Reload the page.`))
    }
    document.head.append(h('link', {
      rel: 'stylesheet', href: `ui/${path}`, media: 'not all', 'data-sheet': path, onload: resolve, onerror,
    }))
  })
  sheets.set(path, loaded)
  return loaded
}

/**
 * @param {HTMLElement} root
 * @param {AbortSignal} signal
 */
async function show(root, signal) {
  const [, path, section, name, search] = /^#?\/?(([^/?]*)\/?([^?]*))\??(.*)$/.exec(location.hash) ?? []
  if (!Object.hasOwn(routes, section) || (routes[section].named && !name)) {
    root.append(emptyState('There is no such page', 'Check the address.',
      h('a', { class: 'button', href: '#/' }, 'Go to the overview')))
    return
  }
  const query = new URLSearchParams(search)
  /** @type {View['setQuery']} */
  const setQuery = (changes, { push = false } = {}) => {
    if (signal.aborted) return
    for (const [key, value] of Object.entries(changes)) {
      if (value === null || value === '') query.delete(key)
      else query.set(key, String(value))
    }
    const hash = `#/${path}${query.size ? `?${query}` : ''}`
    if (hash !== location.hash) history[push ? 'pushState' : 'replaceState'](null, '', hash)
  }
  document.title = [name, routes[section].title, 'Tandem'].filter(Boolean).join(' · ')
  root.append(loadingState())
  const page = await routes[section].load()
    .catch(cause => Promise.reject(new Error('Could not load this page’s scripts. Reload the page.', { cause })))
  await Promise.all((page.styles ?? []).map(loadSheet))
  if (signal.aborted) return
  for (const link of document.querySelectorAll('[data-sheet]')) {
    link.setAttribute('media', page.styles?.includes(link.getAttribute('data-sheet') ?? '') ? 'all' : 'not all')
  }
  root.replaceChildren()
  await page.mount({ root, name, query, signal, setQuery })
}

/** @param {HTMLElement} main */
export function startRouter(main) {
  let visit = new AbortController()
  let mounted = false
  let allowed = ''
  const route = () => {
    visit.abort()
    visit = new AbortController()
    const root = h('div', { class: 'page' })
    main.replaceChildren(root)
    mounted = connectionState() === 'live'
    if (!mounted) {
      root.append(connectionState() === 'signed-out' ? signInForm() : loadingState('Waiting for the server…'))
      root.querySelector('input')?.focus()
      return
    }
    const { signal } = visit
    show(root, signal).catch(error => {
      if (signal.aborted) return
      visit.abort()
      mounted = false
      root.replaceChildren(errorState(error))
    })
  }
  addEventListener('hashchange', () => {
    route()
    scrollTo(0, 0)
    main.focus({ preventScroll: true })
  })
  watchConnection(state => {
    const before = allowed
    allowed = JSON.stringify(identity())
    if (!mounted || state === 'signed-out' || allowed !== before) route()
  })
}
