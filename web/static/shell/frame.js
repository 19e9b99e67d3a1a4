// What surrounds every page.
import { watchCluster } from '../api/cluster.js'
import { connect, watchConnection } from '../api/connection.js'
import { diagnoseSocket } from '../api/diagnose.js'
import { h, render, setText } from '../kit/dom.js'
import { clock } from '../kit/format.js'
import { icon } from '../kit/icons.js'
import { jumpButton } from './jump.js'
import { account } from './signin.js'
import { themeSwitch } from './theme.js'

/** @type {{ label: string, href: string, glyph: import('../kit/icons.js').IconName, covers: RegExp }[]} */
const sections = [
  { label: 'Overview', href: '#/', glyph: 'overview', covers: /^(#\/?(\?.*)?)?$|^#\/(logs|queues)\b/ },
  { label: 'Compare', href: '#/compare', glyph: 'compare', covers: /^#\/compare\b/ },
  { label: 'Routing', href: '#/routing', glyph: 'exchange', covers: /^#\/(routing|exchanges)\b/ },
  { label: 'Feeds', href: '#/feeds', glyph: 'feed', covers: /^#\/feeds\b/ },
  { label: 'Transactions', href: '#/transactions', glyph: 'transaction', covers: /^#\/transactions\b/ },
]

function navigation() {
  const links = sections.map(({ label, href, glyph }) => h('a', { href }, icon(glyph), label))
  const mark = () => links.forEach((link, i) => {
    link.ariaCurrent = sections[i].covers.test(location.hash) ? 'page' : null
  })
  addEventListener('hashchange', mark)
  mark()
  return h('nav', { 'aria-label': 'Sections' }, links)
}

function connectionLight() {
  const light = h('span', { class: 'connection' })
  const words = { connecting: 'Connecting', live: 'Live', lost: 'Offline', 'signed-out': 'Signed out' }
  watchConnection(state => {
    document.body.dataset.connection = state
    setText(light, words[state])
  })
  return light
}

/** @param {HTMLElement} main */
export function topBar(main) {
  return h('header', { class: 'top' },
    h('button', { class: 'skip button', type: 'button', onclick: () => main.focus() }, 'Skip to content'),
    h('a', { class: 'brand', href: '#/' }, h('img', { src: 'ui/icon.svg', alt: '', width: 22, height: 22 }), 'Tandem'),
    navigation(),
    h('div', { class: 'tools' }, jumpButton(sections), connectionLight(), account(), themeSwitch()))
}

export function lostBanner() {
  const banner = h('div', { class: 'lost', role: 'alert' })
  let everOpened = false
  watchConnection(async state => {
    banner.replaceChildren()
    everOpened ||= state === 'live' || state === 'signed-out'
    if (state !== 'lost') return
    const words = h('span', {}, h('strong', {}, 'Connection lost'),
      ` at ${clock(Date.now())}. What you see is from before. Trying again…`)
    banner.append(words, h('button', { class: 'button small', type: 'button', onclick: connect }, 'Try now'))
    const advice = everOpened ? '' : await diagnoseSocket()
    if (advice) words.replaceChildren(h('strong', {}, 'Cannot connect.'), ` ${advice}`)
  })
  return banner
}

export function leaderlessBanner() {
  const banner = h('div', { class: 'leaderless', role: 'alert' })
  watchCluster(cluster => render(banner, cluster && !cluster.leader && h('span', {},
    h('strong', {}, 'No leader.'),
    ` Node ${cluster.node} refuses requests until it reaches one, so messages and counts are from before. `,
    `A failover takes seconds. If this lasts, see that at least ${Math.floor(cluster.size / 2) + 1} `
      + `of the ${cluster.size} nodes run and reach each other.`)))
  return banner
}
