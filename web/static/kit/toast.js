import { h } from './dom.js'

const shownFor = 5000
// As a popover it lies above an open dialog.
const element = document.body.appendChild(h('div', { class: 'toast', role: 'status', popover: 'manual' }))
let timer = 0

/** Says briefly what has happened. @param {string} text */
export function toast(text) {
  clearTimeout(timer)
  element.togglePopover(false)
  element.togglePopover(true)
  element.textContent = text
  timer = setTimeout(() => element.togglePopover(false), shownFor)
}
