// Deletes what runs have made. This outlives the page's view, so that a lost connection only puts a clean-up off.
import { call, watchConnection } from '../../api/connection.js'
import { isKind } from '../../api/error.js'
import { request } from '../../api/http.js'
import { settings } from './plan.js'

const kinds = Object.keys(settings)

/** The runs that may have something on the server. @type {Set<import('./run.js').Run>} */
const runs = new Set()

/** @param {import('./run.js').Run} run */
export function track(run) {
  runs.add(run)
}

/** Deletes the exchange, the log and the queue of each run that has ended. */
export async function deleteEnded() {
  for (const run of runs) {
    if (!run.ended) continue
    await run.settled()
    const deletions = kinds.map(kind => call(`${kind}.delete`, { name: run.name, cascade: true }))
    const outcomes = await Promise.allSettled(deletions)
    // No retry cures another refusal. What is left then goes by its idle timeout.
    const retry = outcomes.some(each => each.status === 'rejected' && isKind(each.reason, 'offline', 'unavailable'))
    if (!retry) runs.delete(run)
  }
}

watchConnection(state => state === 'live' && deleteEnded())

// A closing tab may not get to send a frame, but a keepalive request outlives it. The browser gives the tab only a
// moment, so the requests go first.
addEventListener('pagehide', () => {
  const closing = [...runs]
  runs.clear()
  for (const { name } of closing) {
    for (const kind of kinds) request('DELETE', `v1/${kind}/${name}?cascade=true`, { keepalive: true }).catch(() => {})
  }
  for (const run of closing) run.end()
})
