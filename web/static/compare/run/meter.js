/** How far back the figures look, in ms. Both are whole turns of the stream's rhythm. */
export const windows = { throughput: 12_000, latency: 30_000 }

/** Measures what one mode's consumers do. Times are those of performance.now. */
export class Meter {
  redeliveries = 0
  #started
  /** @type {{ at: number, waited: number | null }[]} */
  #finished = []

  constructor(now = performance.now()) {
    this.#started = now
  }

  /**
   * Notes an ack or a commit that the server has confirmed.
   * @param {number | null} waited From publish to delivery, or null if the order had been finished before.
   */
  finish(waited, now = performance.now()) {
    this.#finished = [...this.#since(now - windows.latency), { at: now, waited }]
  }

  read(now = performance.now()) {
    const span = Math.min(windows.throughput, now - this.#started)
    const waits = this.#since(now - windows.latency).flatMap(({ waited }) => waited ?? []).sort((a, b) => a - b)
    const rank = (/** @type {number} */ share) => waits.at(Math.ceil(share * waits.length) - 1) ?? null
    return {
      throughput: span < 1000 ? null : (this.#since(now - span).length * 1000) / span,
      p50: rank(0.5),
      p99: rank(0.99),
      redeliveries: this.redeliveries,
    }
  }

  /** @param {number} time */
  #since(time) {
    return this.#finished.filter(({ at }) => at > time)
  }
}
