import { ApiError, offline } from './error.js'
import { encode, parse } from './json.js'
import { token } from './token.js'

const connectTimeout = 10_000

/** One WebSocket. It does not reconnect: what it held on the server ends with it. */
export class Socket {
  #wire
  #lastRef = 0
  /** @type {Map<number, { resolve: (result: any) => void, reject: (error: ApiError) => void }>} */
  #calls = new Map()
  /** @type {Map<number, { deliver: (delivery: any) => void, end?: (error: ApiError) => void }>} */
  #subscriptions = new Map()
  #onClosed = () => {}
  /** Resolves once it has closed, for whatever reason. @type {Promise<void>} */
  closed = new Promise(resolve => (this.#onClosed = resolve))
  /** When the last frame came, by performance.now. */
  heard = 0

  /** Connects and signs in. */
  static async open(secret = token()) {
    const socket = new Socket()
    const timer = setTimeout(() => socket.close(), connectTimeout)
    try {
      await Promise.race([socket.closed, new Promise(resolve => (socket.#wire.onopen = resolve))])
      await socket.call('auth', { token: secret })
      return socket
    } catch (error) {
      socket.close()
      throw error
    } finally {
      clearTimeout(timer)
    }
  }

  /** @private */
  constructor() {
    this.#wire = new WebSocket(new URL('v1/ws', document.baseURI).href.replace(/^http/, 'ws'))
    this.#wire.onmessage = event => this.#receive(parse(event.data))
    this.#wire.onclose = () => this.close()
  }

  /**
   * Runs an operation. It rejects with an ApiError.
   * @param {string} op
   * @param {object} [fields]
   * @returns {Promise<any>}
   */
  call(op, fields = {}) {
    const ref = ++this.#lastRef
    if (this.#wire.readyState !== WebSocket.OPEN) return Promise.reject(offline(false))
    this.#wire.send(encode({ ref, op, ...fields }))
    return new Promise((resolve, reject) => this.#calls.set(ref, { resolve, reject }))
  }

  /**
   * @param {object} fields Those of a subscribe request.
   * @param {(delivery: any) => void} deliver
   * @param {(error: ApiError) => void} [end] Called if the server ends the subscription, or the socket closes.
   * @returns {Promise<{ next?: string, member?: string, cancel: () => Promise<void> }>}
   */
  async subscribe(fields, deliver, end) {
    const answer = this.call('subscribe', fields)
    const sub = this.#lastRef
    const result = await answer
    this.#subscriptions.set(sub, { deliver, end })
    const cancel = async () => {
      // If this fails, the subscription has ended already.
      if (this.#subscriptions.delete(sub)) await this.call('unsubscribe', { sub }).catch(() => {})
    }
    return { ...result, cancel }
  }

  close() {
    this.#wire.onmessage = this.#wire.onclose = null
    this.#wire.close()
    const [calls, subscriptions] = [this.#calls, this.#subscriptions]
    this.#calls = new Map()
    this.#subscriptions = new Map()
    this.#onClosed()
    calls.forEach(call => call.reject(offline(true)))
    subscriptions.forEach(subscription => subscription.end?.(offline(false)))
  }

  /** @param {any} frame */
  #receive(frame) {
    this.heard = performance.now()
    if ('ref' in frame) {
      const call = this.#calls.get(frame.ref)
      this.#calls.delete(frame.ref)
      if (frame.error) call?.reject(new ApiError(frame.error))
      else call?.resolve(frame.result)
      return
    }
    const subscription = this.#subscriptions.get(frame.sub)
    if (!frame.error) return subscription?.deliver(frame)
    this.#subscriptions.delete(frame.sub)
    subscription?.end?.(new ApiError(frame.error))
  }
}
