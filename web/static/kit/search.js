/** @import { View } from '../shell/router.js' */
import { h } from './dom.js'

const typingPause = 120

/**
 * A search field whose text the URL keeps.
 * @param {View} view
 * @param {{ label: string, parameter: string, resets: string, reload: () => void }} options A new search clears the
 *   parameter that resets names, which is the pager's.
 */
export function searchField(view, { label, parameter, resets, reload }) {
  let timer = 0
  const field = h('input', {
    class: 'input search', type: 'search', placeholder: label, 'aria-label': label,
    value: view.query.get(parameter), spellcheck: 'false',
  })
  field.oninput = () => {
    clearTimeout(timer)
    timer = setTimeout(() => {
      view.setQuery({ [parameter]: field.value.trim(), [resets]: null })
      reload()
    }, typingPause)
  }
  return field
}
