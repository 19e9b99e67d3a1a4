// What a visitor can cause, and why each mode responds as it does.
import { isKind } from '../api/error.js'
import { duration, plural } from '../kit/format.js'
import { Progress } from './run/member.js'
import { attempts, effort, keptMinutes, largeFilter, lateGroup, mainGroup, partitions, session } from './run/plan.js'

/**
 * @typedef {import('./run/run.js').Run} Run
 * @typedef {object} Scenario
 * @property {string} id Its name in the URL.
 * @property {string} label
 * @property {string} glyph A path on a grid of 16.
 * @property {string} cause What is done to both sides.
 * @property {string} back The label of the way back.
 * @property {string} log
 * @property {string} queue
 * @property {(run: Run) => Promise<() => Promise<void>>} enter Returns what undoes it.
 */

/**
 * @param {string[]} names
 * @param {number} burst Orders enough for all to have work.
 * @returns {Scenario['enter']}
 */
const withConsumers = (names, burst) => async run => {
  await Promise.all(names.map(name => run.addConsumer(name)))
  await run.stream.send(burst)
  return async () => void (await Promise.all(names.map(name => run.removeConsumer(name))))
}

/** @type {Scenario} */
export const calm = {
  id: '', label: '', glyph: '', back: '',
  cause: `Each side has two consumers, A and B, that take ${duration(effort.usual)} over an order. `
    + `Choose something to do to both.`,
  log: 'Reading removes nothing: each order stays on its tape, and the group only moves a cursor past it.',
  queue: 'Each order is leased to one consumer, and is deleted as soon as that consumer acks it.',
  enter: async () => async () => {},
}

/** @type {Scenario[]} */
export const scenarios = [
  {
    id: 'add', label: 'Add a consumer', glyph: 'M8 3v10M3 8h10', back: 'Remove C',
    cause: 'C joins A and B, and a burst of orders comes in.',
    log: 'The group hands C a whole partition, '
      + 'because one reader for each partition keeps a customer’s orders in sequence.',
    queue: 'C just takes the next ready order, '
      + 'because a queue shares out single messages, whichever customer they are from.',
    enter: withConsumers(['C'], 12),
  },
  {
    id: 'crowd', label: 'Add too many', glyph: 'M5 2.5v6M2 5.5h6M11 7.5v6M8 10.5h6', back: 'Remove C, D and E',
    cause: `C, D and E join, which makes 5 consumers for ${partitions} partitions, and a large burst comes in.`,
    log: 'One consumer sits idle however long the backlog is, because a partition has only one reader in a group.',
    queue: 'All five get work, because any consumer can lease any ready order.',
    enter: withConsumers(['C', 'D', 'E'], 32),
  },
  {
    id: 'crash', label: 'Crash one', glyph: 'M9 1.5 3.5 9H8l-1 5.5L12.5 7H8z', back: 'Restart B',
    cause: 'B drops its socket halfway through an order, with no commit, no ack and no goodbye.',
    log: `B polls, so its partitions stand still until its ${duration(session)} session runs out; `
      + `then A goes on from B’s last commit, and reads the unfinished order again.`,
    queue: 'B’s lease ends with its socket, so that one order is ready again at once for A, '
      + 'and no other order has to wait for B.',
    async enter(run) {
      for (const consumer of run.pair('B')) consumer.willCrash = true
      await run.stream.send(8)
      return async () => {
        await run.removeConsumer('B')
        await run.addConsumer('B')
      }
    },
  },
  {
    id: 'slow', label: 'Slow one down',
    glyph: 'M4 2h8M4 14h8M5 2v2.5L8 8l3-3.5V2M5 14v-2.5L8 8l3 3.5V14', back: 'Speed B up',
    cause: `B now takes ${duration(effort.slow)} over each order, while A keeps its pace.`,
    log: 'Orders pile up in B’s partitions while A has time to spare, '
      + 'because only a partition’s owner may read it.',
    queue: 'B holds up only the order in its hands, because A takes whatever is next.',
    async enter(run) {
      for (const consumer of run.pair('B')) consumer.slow = true
      await run.stream.send(4)
      return async () => run.pair('B').forEach(consumer => consumer.speedUp())
    },
  },
  {
    id: 'poison', label: 'Send poison', glyph: 'M8 2 1.5 13.5h13zM8 6.5v3M8 11.5h.01', back: 'Skip it and purge it',
    cause: 'One message is cut short, so every consumer that gets it fails.',
    log: 'A cursor cannot leave a gap, so the reader gets the bad message again and again, '
      + 'and its partitions wait until that one is skipped or ages out.',
    queue: `The queue retries it alone, after a pause, and sets it aside as dead after ${attempts} attempts, `
      + `while the other orders flow past.`,
    async enter(run) {
      run.retriesPoison = true
      const { seq } = await run.stream.sendPoison()
      await run.stream.send(4)
      return async () => {
        run.retriesPoison = false
        await run.call('queues.purge', { state: 'all', seqs: seq ? [seq] : [] })
      }
    },
  },
  {
    id: 'late', label: 'Join late', glyph: 'M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM8 4.5V8l2.5 1.5', back: 'Remove L',
    cause: 'L, a new service, arrives now and wants every order so far.',
    log: `L starts a group of its own and reads all that the log keeps (here ${plural(keptMinutes, 'minute')}), `
      + `with its own cursors, taking nothing from A and B.`,
    queue: 'The acked orders are gone, so L gets only a share of the rest, '
      + 'and each one that it takes is one that A and B never see.',
    async enter(run) {
      await run.addConsumer('L', new Progress(lateGroup))
      return async () => {
        await run.removeConsumer('L')
        await run.call('groups.delete', { group: lateGroup })
          .catch(error => isKind(error, 'not_found') || Promise.reject(error))
      }
    },
  },
  {
    id: 'replay', label: 'Replay', glyph: 'M2.5 2.5V6H6M2.8 6A5.5 5.5 0 1 1 2.7 9.5', back: 'Back to the present',
    cause: 'A bug is fixed, and A and B should go through all orders again from the start.',
    log: 'The orders are still there, so one seek moves the cursors back, '
      + 'and the group skims its history before it gets to new orders.',
    queue: 'Nothing happens, because there is nothing to go back to: each order was deleted when it was acked.',
    async enter(run) {
      // Only the first poll makes the group.
      while (!run.group(mainGroup) && !run.ended) await run.sleep(50)
      await run.call('groups.seek', { group: mainGroup, to: 'earliest' })
      return () => returnToFurthest(run)
    },
  },
  {
    id: 'filter', label: 'Filter', glyph: 'M2 3h12L9.5 8.5V13l-3-1.5v-3z', back: 'Take every order',
    cause: `A and B now want only large orders: ${largeFilter}. Small ones are drawn hollow.`,
    log: 'A group takes no filter (a lone reader can), so A and B read past the small orders, '
      + 'which stay on the tapes and are no backlog.',
    queue: 'The server hands over only the matches, '
      + 'so the small orders stay ready and pile up until some consumer wants them.',
    async enter(run) {
      run.onlyLarge = true
      await run.resubscribe()
      await run.stream.send(10)
      return async () => {
        run.onlyLarge = false
        await run.resubscribe()
      }
    },
  },
]

/** Ends a replay without passing over any order that the group has yet to handle. @param {Run} run */
async function returnToFurthest(run) {
  const group = await run.call('groups.get', { group: mainGroup })
  for (const { partition, committed } of group.partitions) {
    const furthest = run.progress.committed[partition]
    if (committed >= furthest) continue
    await run.call('groups.seek', { group: mainGroup, partition, to: String(furthest) })
      .catch(error => isKind(error, 'offset_out_of_range') || Promise.reject(error))
  }
}
