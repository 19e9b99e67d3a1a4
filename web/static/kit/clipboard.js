import { openDialog } from './dialog.js'
import { h } from './dom.js'
import { toast } from './toast.js'

/** @param {string} text @param {string} what */
export async function copy(text, what) {
  try {
    await navigator.clipboard.writeText(text)
    toast(`Copied ${what}.`)
  } catch {
    // Over plain HTTP a browser keeps the clipboard from every host but localhost.
    const field = h('textarea', { class: 'input mono', rows: 6, readonly: true, 'aria-label': what }, text)
    openDialog({ title: `Copy ${what}` },
      h('div', { class: 'dialog-body' }, h('p', {}, 'This browser lets only you copy it.'), field))
    field.focus()
    field.select()
  }
}
