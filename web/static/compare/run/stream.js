// The one stream of orders that both modes get.

/** @typedef {{ number: number, total: number, sent: number }} Order */

const tick = 500
/** Orders a tick. The clump is there so that both sides have a backlog to work off. */
const rhythm = [6, 0, 0, 1, 1, 1, 0, 1, 1, 0, 1, 1]
/** One key for each of the four partitions, so that an uneven hash does not count against the log. */
const customers = ['customer-8', 'customer-1', 'customer-2', 'customer-6']

/**
 * The order in a message, or null if its body is anything else.
 * @param {{ value?: import('../../api/json.js').Raw }} message
 * @returns {Order | null}
 */
export function orderIn(message) {
  const { number, total, sent } = message.value?.parse() ?? {}
  return [number, total, sent].every(Number.isFinite) ? { number, total, sent } : null
}

export class Stream {
  /** How many messages the server has confirmed. */
  published = 0
  /** By the visitor. */
  paused = false
  #run
  #numbered = 0
  /** @type {string[]} */
  #nextKeys = []

  /** @param {import('./run.js').Run} run */
  constructor(run) {
    this.#run = run
  }

  async flow() {
    for (let at = 0; !this.#run.ended; await this.#run.sleep(tick)) {
      if (!this.paused && !document.hidden) await this.send(rhythm[at++ % rhythm.length])
    }
  }

  /** @param {number} count */
  async send(count) {
    if (count > 0) await this.#publish(Array.from({ length: count }, () => this.#nextOrder()))
  }

  /**
   * Publishes an order that is cut short.
   * @returns {Promise<{ partition: number, offset: number, seq: number }>} Where it is in the log and in the queue.
   */
  async sendPoison() {
    const [{ routed }] = await this.#publish([{ key: customers[1], text: '{"number":' }])
    return Object.assign({}, ...routed)
  }

  /** @param {object[]} messages */
  async #publish(messages) {
    const { results } = await this.#run.call('exchanges.batch', { messages })
    this.published += results.length
    this.#run.changed()
    return results
  }

  #nextOrder() {
    if (this.#nextKeys.length === 0) this.#nextKeys = [...customers, ...customers]
    const [key] = this.#nextKeys.splice(Math.floor(Math.random() * this.#nextKeys.length), 1)
    const number = ++this.#numbered
    // Two orders in five are large.
    const total = [35, 140, 60, 85, 220][number % 5]
    return { key, value: { number, total, sent: Math.round(performance.now() * 10) / 10 } }
  }
}
