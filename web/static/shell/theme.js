import { h } from '../kit/dom.js'
import { icon } from '../kit/icons.js'
import { stored } from '../kit/storage.js'

const themes = /** @type {const} */ (['system', 'light', 'dark'])

/** A button that steps through the themes. */
export function themeSwitch() {
  const root = document.documentElement
  const button = h('button', { class: 'button quiet square', type: 'button' })
  let index = Math.max(0, themes.findIndex(theme => theme === root.dataset.theme))
  const show = () => {
    button.title = button.ariaLabel = `Theme: ${themes[index]}`
    button.replaceChildren(icon(themes[index]))
  }
  button.onclick = () => {
    index = (index + 1) % themes.length
    root.dataset.theme = themes[index]
    stored('localStorage', 'tandem.theme').set(themes[index])
    show()
  }
  show()
  return button
}
