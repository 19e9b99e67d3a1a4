/** @import { Transaction } from '../api/types.js' */
/** @import { Column } from '../kit/table.js' */
import { denial } from '../api/access.js'
import { ask } from '../actions/ask.js'
import { button } from '../kit/button.js'
import { h } from '../kit/dom.js'
import { badge } from '../kit/figures.js'
import { age, moment } from '../kit/format.js'
import { listing } from '../kit/listing.js'
import { searchField } from '../kit/search.js'
import { emptyState } from '../kit/states.js'
import { toast } from '../kit/toast.js'

export const styles = ['transactions/transactions.css']

const opsInRow = 4

const endings = {
  commit: { verb: 'Commit', past: 'Committed', effect: 'This does all of these at once, for good:' },
  rollback: {
    verb: 'Roll back', past: 'Rolled back',
    effect: 'None of these will happen, and the messages that it would publish are discarded:',
  },
}

/** @param {string[]} ops @param {number} most */
const opList = (ops, most) => h('ul', {},
  ops.slice(0, most).map(op => h('li', {}, op)),
  ops.length > most && h('li', {}, `and ${ops.length - most} more`))

/** @param {Transaction} transaction @param {keyof typeof endings} ending @param {() => void} refresh */
function endButton({ id, ops = [] }, ending, refresh) {
  const { verb, past, effect } = endings[ending]
  const confirm = () => ask({
    title: `${verb} ${id}?`, submit: verb, danger: ending === 'rollback',
    intro: 'Do what its coordinator decided. '
      + 'If the other side of the transaction went the other way, the two will disagree.',
    request: () => ({ op: `transactions.${ending}`, fields: { name: id } }),
    review: async () => ({ text: [effect, opList(ops, Infinity)] }),
    done: () => {
      toast(`${past} ${id}.`)
      refresh()
    },
  })
  const off = denial('publish') && denial('consume') && denial('manage')
  return button(verb, confirm, { look: ending === 'rollback' ? 'small danger' : 'small', off })
}

/** @param {import('../shell/router.js').View} view */
export function mount(view) {
  /** @type {Column<Transaction>[]} */
  const columns = [
    {
      label: 'Transaction', look: 'prose',
      cell: ({ id, state, ops }) => [
        h('div', { class: 'row' },
          h('b', {}, id), badge(state.replace('_', ' '), state === 'prepared' ? 'route' : 'neutral')),
        ops && opList(ops, opsInRow),
      ],
    },
    { label: 'Since', look: 'number', cell: ({ time }) => h('span', { title: moment(time) }, age(time)) },
    {
      label: 'Actions', look: 'actions',
      cell: each => each.state === 'prepared'
        && [endButton(each, 'commit', refresh), endButton(each, 'rollback', refresh)],
    },
  ]
  const { element, refresh } = listing(view, {
    noun: 'transactions', columns, key: each => each.id, only: () => view.query.get('id'),
    empty: id => (id
      ? emptyState('No transaction has that id', 'Give the whole id. One that has ended is remembered for 24 hours.')
      : emptyState('Nothing is prepared',
        'A transaction that was sent with "prepare": true waits here until it is committed or rolled back.')),
  })

  view.root.append(
    h('header', { class: 'page-head' },
      h('div', {},
        h('h1', {}, 'Transactions'),
        h('p', {}, 'A prepared transaction holds its messages and offsets until somebody ends it.')),
      searchField(view, { label: 'Look up an id', parameter: 'id', resets: 'after', reload: refresh })),
    element)
}
