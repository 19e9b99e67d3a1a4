/** @import { Identity } from '../api/access.js' */
/** @import { Column } from '../kit/table.js' */
import { identity } from '../api/access.js'
import { createButton, edit } from '../actions/edit.js'
import { remove } from '../actions/remove.js'
import { button } from '../kit/button.js'
import { copy } from '../kit/clipboard.js'
import { openDialog } from '../kit/dialog.js'
import { h } from '../kit/dom.js'
import { badge } from '../kit/figures.js'
import { listing } from '../kit/listing.js'
import { emptyState } from '../kit/states.js'

/** @typedef {Pick<Identity, 'name' | 'allow'>} Token */

/** @param {Token} token */
function grants({ allow }) {
  const given = Object.entries(allow).filter(([, patterns]) => patterns?.length)
  if (given.length === 0) return h('span', { class: 'muted' }, 'nothing')
  return h('div', { class: 'row' },
    given.map(([action, patterns]) => h('span', {}, badge(action), ' ', h('code', {}, patterns?.join(' ')))))
}

/** @param {{ name: string, secret: string }} token */
function showSecret({ name, secret }) {
  const field = h('input', { class: 'input mono', readonly: true, value: secret, 'aria-label': 'Secret' })
  openDialog({ title: `The secret of ${name}` },
    h('div', { class: 'dialog-body' },
      h('p', {}, 'Copy it now. The server keeps only its hash, and cannot show it again.'),
      h('div', { class: 'joined' },
        field, button('Copy', () => copy(secret, 'the secret'), { glyph: 'copy', look: 'primary' }))))
  field.focus()
  field.select()
}

/** @param {import('../shell/router.js').View} view */
export function mount(view) {
  const { admin, open } = identity()
  if (open || !admin) {
    const advice = ['Start it with ', h('code', {}, '--token'), ' to limit who may do what.']
    view.root.append(open
      ? emptyState('This server asks for no token', advice)
      : emptyState('Only the admin manages tokens', 'Sign in with the token that the server was started with.'))
    return
  }
  /** @type {Column<Token>[]} */
  const columns = [
    { label: 'Name', look: 'prose name', cell: token => h('b', {}, token.name) },
    { label: 'May', look: 'prose', cell: grants },
    {
      label: 'Actions', look: 'actions',
      cell: token => [
        button(`Edit ${token.name}`, () => edit('token', token, refresh), { glyph: 'edit', look: 'small square' }),
        button(`Delete ${token.name}`, () => remove('token', { name: token.name }, refresh),
          { glyph: 'trash', look: 'small square danger' }),
      ],
    },
  ]
  const { element, refresh } = listing(view, {
    noun: 'tokens', columns, key: token => token.name,
    empty: () => emptyState('No named tokens',
      'Give each service, and each person who only watches, a token of their own.'),
  })
  const done = (/** @type {{ name: string, secret: string }} */ made) => {
    refresh()
    showSecret(made)
  }

  view.root.append(
    h('header', { class: 'page-head' },
      h('div', {}, h('h1', {}, 'Tokens'), h('p', {}, 'A named token is limited by action and by name.')),
      createButton('token', { done }, 'primary')),
    element)
}
