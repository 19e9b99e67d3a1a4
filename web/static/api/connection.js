// The socket that all pages share. It comes back by itself when it is lost.
import { identity, setIdentity, unknownIdentity } from './access.js'
import { isKind, offline } from './error.js'
import { Socket } from './socket.js'
import { setToken, token } from './token.js'

/** @typedef {'connecting' | 'live' | 'lost' | 'signed-out'} State */

const retry = { first: 250, longest: 4000 }
const heartbeat = { interval: 4000, timeout: 12_000 }

/** @type {State} */
let state = 'connecting'
/** @type {Socket | null} */
let socket = null
let connecting = false
let pause = retry.first
let timer = 0
let signOuts = 0
const changes = new EventTarget()

export const connectionState = () => state

/**
 * Tells the state now, and each change until the signal aborts.
 * @param {(state: State) => void} listener
 * @param {AbortSignal} [signal]
 */
export function watchConnection(listener, signal) {
  changes.addEventListener('change', () => listener(state), { signal })
  listener(state)
}

/** @param {State} next */
function setState(next) {
  clearTimeout(timer)
  if (next === 'lost') timer = setTimeout(connect, pause)
  pause = next === 'lost' ? Math.min(pause * 2, retry.longest) : retry.first
  if (state === next) return
  state = next
  changes.dispatchEvent(new Event('change'))
}

/** Closes a socket that stops answering, since a broken network does not. @param {Socket} watched */
async function sendHeartbeats(watched) {
  while (socket === watched) {
    await new Promise(resolve => setTimeout(resolve, heartbeat.interval))
    const asked = performance.now()
    const watchdog = setTimeout(() => watched.heard < asked && watched.close(), heartbeat.timeout)
    const self = await watched.call('tokens.self').catch(() => null) // an error is a sign of life too
    clearTimeout(watchdog)
    if (self && socket === watched && JSON.stringify(self) !== JSON.stringify(identity())) {
      setIdentity(self)
      changes.dispatchEvent(new Event('change'))
    }
  }
}

/** @param {string} secret */
async function open(secret) {
  const signOutsBefore = signOuts
  const opened = await Socket.open(secret)
  try {
    setIdentity(await opened.call('tokens.self'))
  } catch (error) {
    if (!isKind(error, 'unavailable')) {
      opened.close()
      throw error
    }
    // Only the leader tells what a token allows, and the nodes matter most while there is none.
    if (secret !== token() || !identity().name) setIdentity(unknownIdentity)
  }
  if (signOuts !== signOutsBefore) return opened.close()
  setToken(secret)
  socket = opened
  opened.closed.then(() => {
    if (socket !== opened) return
    socket = null
    setState('lost')
  })
  sendHeartbeats(opened)
  setState('live')
}

/** Connects now, unless that is done or under way. */
export async function connect() {
  if (socket || connecting) return
  connecting = true
  await open(token()).catch(error => (isKind(error, 'unauthorized') ? signOut() : setState('lost')))
  connecting = false
}

/** Rejects if the server does not take the token. @param {string} secret */
export const signIn = secret => open(secret)

export function signOut() {
  const closing = socket
  signOuts++
  socket = null
  setToken('')
  setState('signed-out')
  closing?.close()
}

/**
 * Runs an operation, such as call('queues.get', { name }). It rejects with an ApiError.
 * @param {string} op
 * @param {object} [fields]
 * @returns {Promise<any>}
 */
export function call(op, fields) {
  return socket ? socket.call(op, fields) : Promise.reject(offline(false))
}

/**
 * Reads a list page by page, up to a number of items.
 * @param {string} op
 * @param {object} fields
 * @param {number} most
 * @returns {Promise<{ items: any[], more: boolean }>}
 */
export async function listUpTo(op, fields, most) {
  const items = []
  let after
  do {
    const page = await call(op, { ...fields, after, max: Math.max(1, most - items.length) })
    items.push(...page.items)
    after = page.next
  } while (after && items.length < most)
  return { items, more: Boolean(after) }
}
