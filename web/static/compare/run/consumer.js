import { Socket } from '../../api/socket.js'
import { effort, skimEffort } from './plan.js'

/**
 * The message that a consumer is working on.
 * @typedef {object} Job
 * @property {{ partition: number, offset: number, seq: number, attempt: number }} message A log's message has the
 *   first two, and a queue's the last two.
 * @property {import('./stream.js').Order | null} order Null if the body is unreadable.
 * @property {boolean} skim It needs no work.
 * @property {number} effort How long it will take, in ms.
 */

/** What a group's member and a queue's worker share. Each has a socket of its own, so that it can lose it alone. */
export class Consumer {
  /** @type {'running' | 'crashed' | 'gone'} */
  state = 'running'
  /** @type {Job | null} */
  job = null
  finished = 0
  slow = false
  /** It will crash in the middle of its next order. */
  willCrash = false
  /** @type {Socket | null} */
  #socket = null
  #wake = () => {}

  /**
   * @param {import('./run.js').Run} run
   * @param {string} name
   */
  constructor(run, name) {
    this.run = run
    this.name = name
  }

  /** Returns null if it was dropped while it connected. */
  async connect() {
    const socket = await Socket.open()
    if (this.state !== 'running') {
      socket.close()
      return null
    }
    this.#socket = socket
    return socket
  }

  /** Once it has dropped its socket, its calls are meant to fail. @param {unknown} error */
  fail(error) {
    if (this.state === 'running') this.run.end(error)
  }

  /**
   * Spends time on a message.
   * @param {Job['message']} message
   * @param {Job['order']} order
   */
  async work(message, order, skim = false) {
    const crashes = this.willCrash && !skim
    const working = this.slow ? effort.slow : effort.usual
    const job = { message, order, skim, effort: skim ? skimEffort(this.run.snapshot?.log.messages ?? 0) : working }
    this.job = job
    this.run.changed()
    await new Promise(resolve => {
      this.#wake = () => resolve(null)
      setTimeout(resolve, crashes ? job.effort / 2 : job.effort)
    })
    if (crashes) this.drop('crashed')
  }

  /** @param {boolean} done */
  release(done) {
    this.job = null
    if (done) this.finished++
    this.run.changed()
  }

  speedUp() {
    this.slow = false
    this.#wake()
  }

  /** Closes its socket, whatever it holds. @param {'crashed' | 'gone'} state */
  drop(state) {
    if (this.state === 'gone') return
    this.state = state
    this.#socket?.close()
    this.release(false)
  }
}
