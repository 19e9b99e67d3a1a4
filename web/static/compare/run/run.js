import { offline } from '../../api/error.js'
import { Socket } from '../../api/socket.js'
import { Member, Progress } from './member.js'
import { Meter } from './meter.js'
import { mainGroup, partitions, settings } from './plan.js'
import { orderIn, Stream } from './stream.js'
import { takeSnapshot } from './snapshot.js'
import { Worker } from './worker.js'

const snapshotInterval = 100
/** The most messages of one partition that are remembered, and so drawn. */
export const tapeLength = 256

/** An exchange, a log and a queue of one name, with the stream that fills them and the consumers that drain them. */
export class Run {
  name = `compare.${crypto.getRandomValues(new Uint32Array(1))[0].toString(16).padStart(8, '0')}`
  ended = false
  stream = new Stream(this)
  progress = new Progress(mainGroup)
  queueMeter = new Meter()
  /**
   * Each name stands for a pair of consumers: a member of the log's group, and a worker on the queue.
   * @type {Map<string, { member: Member, worker: Worker }>}
   */
  consumers = new Map()
  /** The newest messages of each partition, by offset. @type {Map<number, import('./stream.js').Order | null>[]} */
  tapes = Array.from({ length: partitions }, () => new Map())
  /** @type {import('./snapshot.js').Snapshot | null} */
  snapshot = null
  /** Consumers want only large orders. */
  onlyLarge = false
  /** The group's members try an unreadable message again, rather than skip it. */
  retriesPoison = false
  /** @type {Socket | null} */
  #socket = null
  #created = Promise.resolve()
  #onEnd

  /**
   * @param {() => void} changed
   * @param {(error: unknown) => void} onEnd Called once, with null unless the run failed.
   */
  constructor(changed, onEnd) {
    this.changed = changed
    this.#onEnd = onEnd
  }

  async start() {
    this.#created = this.#create()
    await this.#created
    if (this.ended) return
    await Promise.all([this.#watch(), this.addConsumer('A'), this.addConsumer('B')])
    this.endOnError(this.#pollSnapshots())
    this.endOnError(this.stream.flow())
  }

  /** Stops everything. It deletes nothing: see cleanup.js. @param {unknown} error */
  end(error = null) {
    if (this.ended) return
    this.ended = true
    for (const { member, worker } of this.consumers.values()) {
      member.drop('gone')
      worker.drop('gone')
    }
    this.settled().then(() => this.#socket?.close())
    this.#onEnd(error)
  }

  /** Resolves once it will create nothing more. */
  settled() {
    return this.#created.catch(() => {})
  }

  /** Ends the run if the task fails. @param {Promise<unknown>} task */
  endOnError(task) {
    return task.catch(error => this.end(error))
  }

  /**
   * Runs an operation on the run's exchange, log or queue.
   * @param {string} op
   * @param {object} [fields]
   */
  call(op, fields) {
    if (!this.#socket || this.ended) return Promise.reject(offline(false))
    return this.#socket.call(op, { name: this.name, ...fields })
  }

  /** @param {number} ms */
  sleep(ms) {
    return new Promise(resolve => setTimeout(resolve, ms))
  }

  /** @param {string} name */
  async addConsumer(name, progress = this.progress) {
    if (this.ended) return
    const [member, worker] = [new Member(this, name, progress), new Worker(this, name)]
    this.consumers.set(name, { member, worker })
    await Promise.all([member.join(), worker.join()])
  }

  /** @param {string} name */
  async removeConsumer(name) {
    await Promise.all(this.pair(name).map(consumer => consumer.leave()))
    this.consumers.delete(name)
  }

  /** Subscribes each of the queue's consumers afresh, as a new filter needs. */
  async resubscribe() {
    await Promise.all([...this.consumers].map(async ([name, pair]) => {
      await pair.worker.leave()
      if (this.ended) return
      pair.worker = Object.assign(new Worker(this, name), { finished: pair.worker.finished })
      await pair.worker.join()
    }))
  }

  /** @param {string} name */
  pair(name) {
    const pair = this.consumers.get(name)
    return pair ? [pair.member, pair.worker] : []
  }

  /** @param {string} name */
  group(name) {
    return this.snapshot?.groups.find(group => group.name === name)
  }

  // One call at a time, so that none is under way when a failure starts the clean-up.
  async #create() {
    this.#socket = await Socket.open()
    for (const [kind, fields] of Object.entries(settings)) await this.call(`${kind}.put`, fields)
    for (const mode of ['log', 'queue']) await this.call('bindings.put', { binding: mode, to: { [mode]: this.name } })
  }

  async #watch() {
    const end = (/** @type {unknown} */ error) => this.end(error)
    await this.#socket?.subscribe({ log: this.name }, ({ messages }) => {
      for (const message of messages) {
        const tape = this.tapes[message.partition]
        // Somebody may have grown the log.
        if (!tape) continue
        tape.set(message.offset, orderIn(message))
        if (tape.size > tapeLength) tape.delete(tape.keys().next().value ?? 0)
      }
      this.changed()
    }, end)
    // This takes no message. It keeps the exchange from going idle while the stream is paused.
    await this.#socket?.subscribe({ exchange: this.name, pattern: 'none' }, () => {}, end)
  }

  async #pollSnapshots() {
    for (; !this.ended; await this.sleep(snapshotInterval)) {
      if (document.hidden) continue
      this.snapshot = await takeSnapshot(this)
      this.changed()
    }
  }
}
