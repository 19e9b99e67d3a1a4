import { isKind } from '../../api/error.js'
import { Consumer } from './consumer.js'
import { largeFilter } from './plan.js'
import { orderIn } from './stream.js'

/** How long a worker that is leaving waits for its deliveries to be settled, in ms. */
const leaveTimeout = 1500

/** Works off the queue through a subscription: lease one message, work, ack. */
export class Worker extends Consumer {
  /** Deliveries not yet settled. The next can come before the answer to the last one's ack. */
  #unsettled = 0
  #working = Promise.resolve()

  async join() {
    const socket = await this.connect()
    const filter = this.run.onlyLarge ? largeFilter : undefined
    await socket?.subscribe({ queue: this.run.name, consumer: this.name, prefetch: 1, filter }, ({ messages }) => {
      for (const message of messages) {
        this.#unsettled++
        this.#working = this.#working.then(() => this.#handle(socket, message)).catch(error => this.fail(error))
      }
    }, error => this.fail(error))
  }

  /** What it holds when it goes is delivered again, at the cost of an attempt. */
  async leave() {
    const deadline = performance.now() + leaveTimeout
    while (this.state === 'running' && this.#unsettled > 0 && performance.now() < deadline) await this.run.sleep(30)
    this.drop('gone')
  }

  /**
   * @param {import('../../api/socket.js').Socket} socket
   * @param {any} message
   */
  async #handle(socket, message) {
    if (this.state !== 'running') return
    const [meter, order, received] = [this.run.queueMeter, orderIn(message), performance.now()]
    if (message.attempt > 1) meter.redeliveries++
    await this.work(message, order)

    // A receipt is stale if its message was purged meanwhile.
    const request = { name: this.run.name, receipts: [message.receipt] }
    const settling = order
      ? socket.call('queues.ack', request)
      : socket.call('queues.nack', { ...request, reason: 'the body is not an order' })
    const held = await settling
      .then(() => true, error => (isKind(error, 'stale_receipt') ? false : Promise.reject(error)))
    if (held && order) meter.finish(received - order.sent)
    this.#unsettled--
    this.release(held && order !== null)
  }
}
