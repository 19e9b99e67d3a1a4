// Deleting things, after saying what goes with them.
/** @import { Exchange, Feed, Group, Log, Queue, Binding } from '../api/types.js' */
/** @import { Question } from './ask.js' */
import { call } from '../api/connection.js'
import { isKind } from '../api/error.js'
import { h } from '../kit/dom.js'
import { bytes, count, plural } from '../kit/format.js'
import { kindAndName } from '../kit/links.js'
import { toast } from '../kit/toast.js'
import { ask } from './ask.js'

const usersNamed = 6
/** The server names no more users of one kind than this. */
const usersListed = 1000

const consequences = {
  log: (/** @type {Log} */ { stats }) =>
    `This deletes ${plural(stats.messages)} (${bytes(stats.bytes)}), and the place of every group. `
      + `It cannot be undone.`,
  queue: (/** @type {Queue} */ { stats: { ready, leased, delayed, dead } }) =>
    `This deletes ${plural(ready + leased + delayed + dead)}: ${count(ready)} ready, ${count(leased)} leased, `
    + `${count(delayed)} delayed and ${count(dead)} dead. It cannot be undone.`,
  exchange: (/** @type {Exchange} */ { stats }) =>
    `This deletes its ${plural(stats.bindings, 'binding')}, and publishes to it will fail. `
    + `No stored message is deleted.`,
  binding: (/** @type {Binding} */ { to, stats }) =>
    `It will pass nothing more to the ${kindAndName(to).join(' ')}. `
    + `It has matched ${plural(stats.matched)}; no stored message is deleted.`,
  feed: (/** @type {Feed} */ { stats }) =>
    `This forgets its progress, with ${plural(stats.lag)} still to look at. `
    + `The ${plural(stats.moved)} that it has moved will stay.`,
  token: () => 'Its connections end at once, and its secret never works again. No message is deleted.',
  group: (/** @type {Group} */ { lag, members }) =>
    `This forgets its place, with ${plural(lag)} unread, and its ${plural(members.length, 'member')}. `
    + `A member that polls again starts a new group. No message is deleted.`,
}

/** @param {{ feed?: string, exchange?: string, binding?: string }[]} users */
function describeUsers(users) {
  const feeds = users.filter(user => user.feed).length
  const amounts = Object.entries({ binding: users.length - feeds, feed: feeds }).filter(([, n]) => n > 0)
  const counted = amounts.map(([noun, n]) => (n >= usersListed ? 'at least ' : '') + plural(n, noun))
  const label = (/** @type {typeof users[number]} */ user) =>
    (user.feed ? `feed ${user.feed}` : `binding ${user.binding} of ${user.exchange}`)
  return [
    `It is in use, so this also deletes ${counted.join(' and ')}:`,
    h('ul', {},
      users.slice(0, usersNamed).map(user => h('li', {}, label(user))),
      users.length > usersNamed && h('li', {}, 'and more')),
  ]
}

/**
 * @param {keyof typeof consequences} kind
 * @param {{ name: string, group?: string, binding?: string }} target
 * @param {() => void} done
 */
export function remove(kind, target, done) {
  const name = target.group ?? target.binding ?? target.name
  const consequence = async () => consequences[kind](await call(`${kind}s.get`, target))
  /** @type {Question} */
  const question = {
    title: `Delete the ${kind} ${name}?`, submit: 'Delete', danger: true,
    request: () => ({ op: `${kind}s.delete`, fields: target }),
    review: async () => ({ text: await consequence() }),
    done: () => {
      toast(`Deleted the ${kind} ${name}.`)
      done()
    },
  }
  ask({
    ...question,
    recover: error => isKind(error, 'conflict') && error.detail.used_by ? {
      ...question, submit: 'Delete all of these',
      request: () => ({ op: `${kind}s.delete`, fields: { ...target, cascade: true } }),
      review: async () => ({ text: [describeUsers(error.detail.used_by), await consequence()] }),
    } : null,
  })
}
