import { connectionState, watchConnection } from './connection.js'
import { isKind } from './error.js'

/** How often the server samples its activity. */
export const refreshEvery = 2000
const longestPause = 10_000

/**
 * Runs a task now and then again after each pause, never twice at once, while the tab is in view and the
 * connection is live. It returns a function that runs the task at once.
 * @param {AbortSignal} signal
 * @param {() => Promise<unknown>} task
 * @param {(error: unknown) => void} report Gets each failure but a lost connection, and null after each success.
 */
export function poll(signal, task, report, pause = refreshEvery) {
  let timer = 0
  let running = false
  let again = false
  const run = async () => {
    clearTimeout(timer)
    again = running
    if (running || signal.aborted || document.hidden || connectionState() !== 'live') return
    running = true
    const began = performance.now()
    try {
      await task()
      if (!signal.aborted) report(null)
    } catch (error) {
      if (!signal.aborted && !isKind(error, 'offline')) report(error)
    }
    running = false
    // A task that is costly, or a server that is busy, is asked less often.
    timer = setTimeout(run, again ? 0 : Math.max(pause, Math.min((performance.now() - began) * 5, longestPause)))
  }
  document.addEventListener('visibilitychange', run, { signal })
  watchConnection(run, signal)
  return run
}
