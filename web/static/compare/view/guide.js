import { h } from '../../kit/dom.js'
import { icon } from '../../kit/icons.js'

/**
 * @typedef {object} Choice
 * @property {'log' | 'queue' | 'exchange'} kind
 * @property {string} title
 * @property {string[]} needs
 * @property {string} examples
 * @property {string} command
 */

/** @type {Choice[]} */
const choices = [
  {
    kind: 'log', title: 'A log, for what happened',
    needs: [
      'Several services each need every message',
      'You will read them again, or add a reader later',
      'Every reader must see a key’s messages in one order',
    ],
    examples: 'Order history, audit trails, analytics, event sourcing.',
    command: 'tandem log create orders --partitions 4',
  },
  {
    kind: 'queue', title: 'A queue, for what must be done',
    needs: [
      'Each message is a job for one worker',
      'Jobs fail or drag, and must not hold up the rest',
      'You want retries, delays, priorities or dead letters',
    ],
    examples: 'Payments, mail, webhooks, image resizing.', command: 'tandem queue create payments',
  },
  {
    kind: 'exchange', title: 'Both, for most systems',
    needs: [
      'An exchange fills both, as on this page',
      'A feed turns a log’s history into jobs',
      'A transaction acks a job and logs its result as one',
    ],
    examples: 'Keep every order, and charge each one.', command: 'tandem bind shop --to-queue payments',
  },
]

/** @param {Choice} choice */
function card({ kind, title, needs, examples, command }) {
  return h('div', { class: `card ${kind}` },
    h('h3', {}, icon(kind), title),
    h('ul', {}, needs.map(need => h('li', {}, icon('check'), need))),
    h('p', { class: 'muted' }, examples),
    h('code', {}, command))
}

export function guide() {
  return h('section', { class: 'guide' },
    h('h2', {}, 'Which one do you need?'),
    h('div', { class: 'columns' }, choices.map(card)))
}
