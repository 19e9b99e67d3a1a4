// Goes to anything by a part of its name.
/** @import { IconName } from '../kit/icons.js' */
import { connectionState } from '../api/connection.js'
import { findNames } from '../api/names.js'
import { openDialog } from '../kit/dialog.js'
import { h, render } from '../kit/dom.js'
import { explain } from '../kit/format.js'
import { icon } from '../kit/icons.js'
import { hrefOf } from '../kit/links.js'

/** @typedef {{ label: string, href: string, glyph: IconName, kind?: string }} Target */

const kinds = /** @type {const} */ (['log', 'queue', 'exchange', 'feed'])
const mostOfAKind = 8

/** @param {Target[]} pages @param {string} text @returns {Promise<Target[]>} */
async function find(pages, text) {
  const named = await Promise.all(kinds.map(async kind => {
    const names = await findNames(kind, text, mostOfAKind)
    return names.map(name => ({ label: name, href: hrefOf(kind, name), glyph: kind, kind }))
  }))
  const all = [...named.flat(), ...pages.filter(page => page.label.toLowerCase().includes(text.toLowerCase()))]
  return all.sort((a, b) => Number(b.label === text) - Number(a.label === text))
}

/** @param {Target[]} pages */
function openJump(pages) {
  if (connectionState() !== 'live' || document.querySelector('dialog[open]')) return
  const field = h('input', {
    class: 'input', role: 'combobox', 'aria-label': 'Name', 'aria-expanded': 'true', 'aria-controls': 'jump-targets',
    placeholder: 'A log, queue, exchange, feed or page', autofocus: true, autocomplete: 'off', spellcheck: 'false',
  })
  const list = h('div', { id: 'jump-targets', role: 'listbox', 'aria-label': 'Matches' })
  const dialog = openDialog({ title: 'Jump to', look: 'jump' }, field, list)
  /** @type {Target[]} */
  let targets = []
  let chosen = 0
  /** @param {Target} target @param {number} i */
  const option = ({ label, href, glyph, kind }, i) => h('a', {
    id: `jump-${i}`, class: `place ${kind ?? ''}`, role: 'option', href, tabindex: -1,
    'aria-selected': String(i === chosen), onclick: () => dialog.close(),
  }, icon(glyph), h('span', {}, label), h('small', { class: 'push muted' }, kind ?? 'page'))
  const show = (otherwise = 'Nothing has that name.') => {
    render(list, targets.length === 0 ? h('p', { class: 'empty' }, otherwise) : targets.map(option))
    field.setAttribute('aria-activedescendant', `jump-${chosen}`)
    list.children[chosen]?.scrollIntoView({ block: 'nearest' })
  }
  // One search runs at a time, and then another if the text has changed meanwhile.
  const search = async () => {
    try {
      for (let text = null; text !== field.value;) {
        text = field.value
        targets = await find(pages, text.trim())
        chosen = 0
        show()
      }
    } catch (error) {
      targets = []
      show(explain(error))
    }
    searching = null
  }
  /** @type {Promise<void> | null} */
  let searching = search()
  field.oninput = () => (searching ??= search())
  field.onkeydown = async event => {
    if (!['ArrowDown', 'ArrowUp', 'Enter'].includes(event.key)) return
    event.preventDefault()
    await searching
    if (targets.length === 0) return
    if (event.key === 'Enter') return list.querySelectorAll('a')[chosen].click()
    chosen = (chosen + (event.key === 'ArrowDown' ? 1 : targets.length - 1)) % targets.length
    show()
  }
  dialog.addEventListener('click', event => event.target === dialog && dialog.close())
}

/** The button, and the keys that do the same. @param {Target[]} pages */
export function jumpButton(pages) {
  addEventListener('keydown', event => {
    const typing = event.target instanceof Element
      && event.target.matches('input:not([type=checkbox]), textarea, select')
    if (event.ctrlKey || event.metaKey ? event.key !== 'k' : event.key !== '/' || typing) return
    event.preventDefault()
    openJump(pages)
  })
  return h('button', {
    class: 'button jump-button', type: 'button', 'aria-label': 'Jump to', 'aria-keyshortcuts': '/ Control+K Meta+K',
    onclick: () => openJump(pages),
  }, icon('search'), h('span', {}, 'Jump to'), h('kbd', {}, '/'))
}
