/** @import { QueueMessage } from '../api/types.js' */
import { h } from '../kit/dom.js'

/** The checkboxes of a page of messages. Only what is on the page can be picked. @param {() => void} changed */
export function checkboxSelection(changed) {
  /** @type {Map<number, HTMLInputElement>} */
  const boxes = new Map()
  const all = h('input', { type: 'checkbox', 'aria-label': 'Select all on this page' })
  const seqs = () => [...boxes].filter(([, box]) => box.checked).map(([seq]) => seq)
  const tell = () => {
    const picked = seqs().length
    all.checked = picked > 0 && picked === boxes.size
    all.indeterminate = picked > 0 && picked < boxes.size
    changed()
  }
  const setAll = (/** @type {boolean} */ checked) => {
    boxes.forEach(box => (box.checked = checked))
    tell()
  }
  all.onchange = () => setAll(all.checked)
  return {
    seqs,
    clear: () => setAll(false),
    all: h('label', { class: 'pick' }, all),
    /** @param {QueueMessage} message */
    one({ seq }) {
      const box = h('input', { type: 'checkbox', 'aria-label': `Select seq ${seq}`, onchange: tell })
      boxes.set(seq, box)
      return h('label', { class: 'pick' }, box)
    },
    /** @param {QueueMessage[]} messages */
    keepOnly(messages) {
      for (const seq of boxes.keys()) if (!messages.some(message => message.seq === seq)) boxes.delete(seq)
      tell()
    },
  }
}
