import { watchConnection } from '../api/connection.js'
import { button } from './button.js'
import { h } from './dom.js'

/**
 * Shows a modal dialog. It goes when it is closed, when the view changes, and on signing out.
 * @param {{ title: string, look?: string }} options
 * @param {import('./dom.js').Child[]} content
 */
export function openDialog({ title, look = '' }, ...content) {
  const dialog = h('dialog', { class: look, 'aria-label': title }, ...content)
  const close = button('Close', () => dialog.close(), { glyph: 'close', look: 'quiet square' })
  dialog.prepend(h('header', {}, h('h2', {}, title), close))
  const open = new AbortController()
  dialog.addEventListener('close', () => {
    open.abort()
    dialog.remove()
  })
  addEventListener('hashchange', () => dialog.close(), open)
  watchConnection(state => state === 'signed-out' && dialog.close(), open.signal)
  document.body.appendChild(dialog).showModal()
  return dialog
}
