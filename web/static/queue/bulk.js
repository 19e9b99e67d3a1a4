// Purging and redriving, after a count of what they would take.
import { call } from '../api/connection.js'
import { ask } from '../actions/ask.js'
import { h } from '../kit/dom.js'
import { plural } from '../kit/format.js'
import { toast } from '../kit/toast.js'

/**
 * Which messages to take. Seqs that is empty takes none, but one that is absent takes all.
 * @typedef {{ name: string, state: string, filter?: string, seqs?: number[] }} Selection
 */

/** @param {Selection} selection */
function scope({ filter, seqs }) {
  if (seqs) return 'Of the messages that you selected.'
  return filter
    ? ['Every one that matches ', h('code', {}, filter), ', not only those on this page.']
    : 'All of them, not only those on this page.'
}

/**
 * @param {(amount: string) => string} sentence
 * @param {string} noun
 * @returns {import('../actions/ask.js').Question['review']}
 */
const counted = (sentence, noun) => async ({ op, fields }) => {
  const { done } = await call(op, { ...fields, dry_run: true })
  return done === 0 ? { text: `There is no such ${noun} now.`, nothing: true } : { text: sentence(plural(done, noun)) }
}

/** @param {Selection} selection @param {() => void} done */
export function purge(selection, done) {
  const noun = selection.state === 'all' ? 'message' : `${selection.state} message`
  const latecomers = selection.seqs ? '' : ', and any more that arrive before you confirm'
  ask({
    title: `Purge ${noun}s from ${selection.name}?`, intro: scope(selection), submit: 'Purge', danger: true,
    request: () => ({ op: 'queues.purge', fields: selection }),
    review: counted(amount => `This deletes ${amount}${latecomers}. It cannot be undone.`, noun),
    done: result => {
      toast(`Purged ${plural(result.done)}.`)
      done()
    },
  })
}

/** @param {Selection} selection @param {() => void} done */
export function redrive(selection, done) {
  ask({
    title: `Redrive dead messages in ${selection.name}?`, intro: scope(selection), submit: 'Redrive',
    request: () => ({ op: 'queues.redrive', fields: { ...selection, state: undefined } }),
    review: counted(amount => `This makes ${amount} ready again, in this queue only, with fresh attempts.`,
      'dead message'),
    done: result => {
      toast(`Redrove ${plural(result.done)}.${result.full ? ' The queue is full, so the rest stay dead.' : ''}`)
      done()
    },
  })
}
