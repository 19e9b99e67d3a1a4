// Shows the page that the URL's hash names: #/queues/jobs?state=dead.
import { connectionState, watchConnection } from '../api/connection.js'
import { h } from '../kit/dom.js'
import { emptyState, errorState, loadingState } from '../kit/states.js'

/**
 * A page is a module, loaded when it is first visited. It is mounted once the connection is live, and stays
 * while the connection is lost. A link, Back or a new sign-in mounts it afresh.
 * @typedef {object} Page
 * @property {string[]} [styles] Style sheets to load first, relative to /ui/. They stay loaded.
 * @property {(view: View) => void | Promise<void>} mount Fills view.root. What it throws is shown in its place.
 */

/**
 * @typedef {object} View
 * @property {HTMLElement} root Empty, and in the document.
 * @property {string} name What follows the section in the path, such as a queue's name.
 * @property {URLSearchParams} query The view's state. Change it with setQuery.
 * @property {AbortSignal} signal Aborts when the visitor goes to another view, but not when the tab closes: see pagehide.
 * @property {(changes: Record<string, string | number | null>, options?: { push?: boolean }) => void} setQuery
 *   Writes to the URL without mounting again. Null or '' removes a parameter; push makes a step for Back.
 */

/** @type {Record<string, { title: string, load: () => Promise<Page> }>} */
const routes = {
  '': { title: 'Overview', load: () => import('../overview/page.js') },
  compare: { title: 'Compare', load: () => import('../compare/page.js') },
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
    document.head.append(h('link', { rel: 'stylesheet', href: `ui/${path}`, onload: resolve, onerror }))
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
  if (!Object.hasOwn(routes, section)) {
    root.append(emptyState('There is no such page', 'Check the address.', h('a', { class: 'button', href: '#/' }, 'Go to the overview')))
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
  await Promise.all((page.styles ?? []).map(loadSheet))
  if (signal.aborted) return
  root.replaceChildren()
  await page.mount({ root, name, query, signal, setQuery })
}

/** @param {HTMLElement} main */
export function startRouter(main) {
  let visit = new AbortController()
  let mounted = false
  const route = () => {
    visit.abort()
    visit = new AbortController()
    const root = h('div', { class: 'page' })
    main.replaceChildren(root)
    mounted = connectionState() === 'live'
    if (!mounted) {
      root.append(loadingState('Waiting for the server…'))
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
    if (!mounted || state === 'signed-out') route()
  })
}
