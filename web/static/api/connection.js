// The socket that all pages share. It comes back by itself when it is lost.
import { isKind, offline } from './error.js'
import { Socket } from './socket.js'

/** @typedef {'connecting' | 'live' | 'lost' | 'signed-out'} State */

const retry = { first: 250, longest: 4000 }

/** @type {State} */
let state = 'connecting'
/** @type {Socket | null} */
let socket = null
let connecting = false
let pause = retry.first
let timer = 0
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
function become(next) {
  clearTimeout(timer)
  if (next === 'lost') timer = setTimeout(connect, pause)
  pause = next === 'lost' ? Math.min(pause * 2, retry.longest) : retry.first
  if (state === next) return
  state = next
  changes.dispatchEvent(new Event('change'))
}

/** Connects now, unless that is done or under way. */
export async function connect() {
  if (socket || connecting) return
  connecting = true
  try {
    socket = await Socket.open()
    socket.closed.then(() => {
      socket = null
      become('lost')
    })
    become('live')
  } catch (error) {
    become(isKind(error, 'unauthorized') ? 'signed-out' : 'lost')
  } finally {
    connecting = false
  }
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
