// Creating things, and changing their settings.
/** @import { Request } from '../api/types.js' */
/** @import { Field } from './controls.js' */
import { denial } from '../api/access.js'
import { call } from '../api/connection.js'
import { isKind } from '../api/error.js'
import { button } from '../kit/button.js'
import { hrefOf } from '../kit/links.js'
import { toast } from '../kit/toast.js'
import { ask } from './ask.js'
import { form } from './form.js'
import { lossFrom } from './losses.js'
import { settings } from './settings.js'

/** @typedef {keyof typeof settings} Editable */

/** @type {Field} */
const nameField = {
  name: 'name', label: 'Name', required: true, full: true,
  hint: 'Letters, digits, _ and -, with dots between words: orders.eu',
}

/** @type {Field[]} */
const bindingNames = [
  { name: 'name', label: 'Exchange', type: 'name', options: ['exchange'], required: true },
  { name: 'binding', label: 'Binding’s name', required: true },
]

const purposes = {
  log: 'A log keeps messages in order. Any number of readers can replay them.',
  queue: 'A queue hands each message to one worker, and forgets it once that worker acks it.',
  exchange: 'An exchange stores nothing. Its bindings pass each message on to logs and queues.',
  binding: 'A binding picks messages from an exchange, and passes them on.',
  feed: 'A feed moves each message of a log into a queue or another log, exactly once.',
  token: 'For each action, list the names that it may take it on. * is one word and # any number: jobs.* results',
}

/** A put on a name that exists would replace its settings. @param {Editable} kind @param {Request} request */
async function refuseTaken(kind, { fields: { name, binding } }) {
  try {
    await call(`${kind}s.get`, { name, binding })
  } catch (error) {
    if (isKind(error, 'not_found')) return null
    throw error
  }
  throw new Error(`The ${kind} “${binding ?? name}” exists already. Choose another name, or edit that one.`)
}

/**
 * @param {Editable} kind
 * @param {object} [options]
 * @param {Record<string, any>} [options.values]
 * @param {string} [options.title]
 * @param {string} [options.intro]
 * @param {string} [options.submit]
 * @param {(made: any) => void} [options.done] Without it, the browser goes to the new resource's page.
 */
export function create(kind, { values, title = `New ${kind}`, intro = purposes[kind], submit = 'Create', done } = {}) {
  const filled = form([...(kind === 'binding' ? bindingNames : [nameField]), ...settings[kind]], values)
  ask({
    title, intro, submit, form: filled,
    request: () => ({ op: `${kind}s.put`, fields: filled.values() }),
    review: request => refuseTaken(kind, request),
    done: made => {
      toast(`Created the ${kind} ${made.name}.`)
      if (done) done(made)
      else if (kind !== 'binding' && kind !== 'token') location.hash = hrefOf(kind, made.name)
    },
  })
}

/** @param {Editable} kind @param {Parameters<typeof create>[1]} [options] */
export function createButton(kind, options, look = '') {
  const off = denial('manage', kind === 'binding' ? options?.values?.name : undefined)
  return button(`New ${kind}`, () => create(kind, options), { glyph: 'plus', look, off })
}

/**
 * @param {Editable} kind
 * @param {{ name: string, exchange?: string }} current
 * @param {() => void} done
 * @param {Pick<import('./ask.js').Question, 'intro' | 'extra'>} [more]
 */
export function edit(kind, current, done, more) {
  const target = current.exchange ? { name: current.exchange, binding: current.name } : { name: current.name }
  const denied = denial('manage', target.name) || (kind === 'binding' ? denial('consume', target.name) : '')
  const filled = form(settings[kind], current, { editing: true, locked: Boolean(denied) })
  return ask({
    ...more, title: `${denied ? 'The' : 'Edit the'} ${kind} ${current.name}`, submit: 'Save', form: filled, denied,
    request: () => ({ op: `${kind}s.patch`, fields: { ...target, ...filled.changes() } }),
    review: ({ fields }) => lossFrom(kind, fields),
    done: () => {
      toast(`Saved the ${kind} ${current.name}.`)
      done()
    },
  })
}
