import { h } from '../kit/dom.js'

export const pageSize = 50
/** An answer stops here, but always has one message. */
export const pageBytes = 4 << 20
/** Each call scans a bounded stretch on the server, so this bounds a search. */
const callsPerSearch = 16

/**
 * Reads on until a page has something in it, since a filter may find nothing in a long stretch.
 * @param {(after: string | undefined) => Promise<{ messages: any[], next: string | null }>} read
 * @param {string | undefined} after
 * @param {() => boolean} wanted Whether anybody still waits for the answer.
 */
export async function firstMatches(read, after, wanted) {
  try {
    let page = await read(after)
    for (let calls = 1; page.messages.length === 0 && page.next && calls < callsPerSearch && wanted(); calls++) {
      page = await read(page.next)
    }
    return { ...page, error: null }
  } catch (error) {
    return { messages: [], next: null, error }
  }
}

/** @param {string | null} value */
export function filterField(value) {
  return h('input', {
    class: 'input mono filter', name: 'filter', type: 'search', value, 'aria-label': 'Filter',
    autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false',
    placeholder: 'Filter: value.total > 100, or text contains "abc"',
  })
}

/**
 * A form that applies itself on Enter, and when a search field is cleared.
 * @param {() => void} apply
 * @param {import('../kit/dom.js').Child[]} fields
 */
export function toolbar(apply, ...fields) {
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault()
    apply()
  }
  const oninput = (/** @type {Event} */ { target }) => {
    const cleared = target instanceof HTMLInputElement && target.type === 'search' && !target.value
    if (cleared || target instanceof HTMLSelectElement) apply()
  }
  return h('form', { class: 'card-head', role: 'search', onsubmit, oninput },
    ...fields, h('button', { class: 'button' }, 'Search'))
}
