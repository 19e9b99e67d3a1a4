import { isKind } from '../../api/error.js'
import { Consumer } from './consumer.js'
import { Meter } from './meter.js'
import { largeTotal, partitions, session } from './plan.js'
import { orderIn } from './stream.js'

/** What the members of one group have seen between them. */
export class Progress {
  meter = new Meter()
  /** Orders sent before this are history, which the group skims. */
  joined = performance.now()
  /** For each partition, the offset after the highest one delivered, and after the highest one committed. */
  delivered = Array(partitions).fill(0)
  committed = Array(partitions).fill(0)
  /** How many messages retention deleted before the group read them. */
  missed = 0

  /** @param {string} group */
  constructor(group) {
    this.group = group
  }
}

/** Reads the log as a member of a group: poll one message, work, commit. */
export class Member extends Consumer {
  /** Its last message was unreadable, and will come again. */
  stuck = false
  #progress
  #membership
  #leaving = false
  #reading = Promise.resolve()

  /**
   * @param {import('./run.js').Run} run
   * @param {string} name
   * @param {Progress} progress
   */
  constructor(run, name, progress) {
    super(run, name)
    this.#progress = progress
    this.group = progress.group
    this.#membership = { name: run.name, group: progress.group, member: name }
  }

  async join() {
    const socket = await this.connect()
    if (socket) this.#reading = this.#read(socket).catch(error => this.fail(error))
  }

  async leave() {
    this.#leaving = true
    await this.#reading
    this.drop('gone')
  }

  /** @param {import('../../api/socket.js').Socket} socket */
  async #read(socket) {
    while (!this.#leaving) {
      const poll = { ...this.#membership, max: 1, wait: '500ms', session: `${session}ms` }
      const answer = await socket.call('groups.poll', poll)
      this.stuck = false
      if (answer.messages.length > 0) await this.#handle(socket, answer)
    }
    await socket.call('groups.leave', this.#membership)
  }

  /**
   * @param {import('../../api/socket.js').Socket} socket
   * @param {{ messages: any[], next: string, skipped: number }} answer
   */
  async #handle(socket, { messages: [message], next, skipped }) {
    const { meter, delivered, committed, joined } = this.#progress
    const { partition, offset } = message
    const [order, received] = [orderIn(message), performance.now()]
    if (offset < delivered[partition]) meter.redeliveries++
    delivered[partition] = Math.max(delivered[partition], offset + 1)

    const again = offset < committed[partition]
    const wanted = order !== null && (!this.run.onlyLarge || order.total >= largeTotal)
    this.stuck = !order && !again && this.run.retriesPoison
    await this.work(message, order, !this.stuck && (again || !wanted || order.sent < joined))
    if (this.stuck) return this.release(false)

    // A commit is stale after a seek or a lost session. The next poll goes on from where the group stands.
    const held = await socket.call('groups.commit', { ...this.#membership, cursor: next })
      .then(() => true, error => (isKind(error, 'stale_commit') ? false : Promise.reject(error)))
    if (held) {
      committed[partition] = Math.max(committed[partition], offset + 1)
      this.#progress.missed += skipped
      if (wanted) meter.finish(again ? null : received - order.sent)
    }
    this.release(held && wanted)
  }
}
