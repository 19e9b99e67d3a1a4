import { connectionState, watchConnection } from '../../api/connection.js'
import { isKind } from '../../api/error.js'
import { calm } from '../scenarios.js'
import { deleteEnded, track } from './cleanup.js'
import { Run } from './run.js'

/** A hidden tab publishes nothing, and after this long, in ms, it gives its run up. */
const hiddenTimeout = 120_000
const retryPause = 1000

/** Keeps a run going for as long as the page is in view and the server is there, and plays scenarios on it. */
export class Supervisor {
  /** The newest run, which may have ended. @type {Run | null} */
  run = null
  /** Why no new run starts until the visitor asks for one. @type {unknown} */
  problem = null
  /** The scenario that the visitor wants. */
  chosen
  /**
   * The one that the run is in, or null on the way from one to another.
   * @type {import('../scenarios.js').Scenario | null}
   */
  playing = null
  #signal
  #changed
  /** @type {Promise<unknown>} */
  #steps = Promise.resolve()
  #undo = async () => {}
  #hiddenTimer = 0

  /**
   * @param {import('../scenarios.js').Scenario} chosen
   * @param {AbortSignal} signal
   * @param {() => void} changed
   */
  constructor(chosen, signal, changed) {
    this.chosen = chosen
    this.#signal = signal
    this.#changed = changed
    signal.addEventListener('abort', () => this.run?.end())
    addEventListener('pageshow', () => this.#ensure(), { signal })
    document.addEventListener('visibilitychange', () => {
      clearTimeout(this.#hiddenTimer)
      if (document.hidden) this.#hiddenTimer = setTimeout(() => this.run?.end(), hiddenTimeout)
      this.#ensure()
    }, { signal })
    watchConnection(state => (state === 'live' ? this.#ensure() : this.run?.end()), signal)
  }

  /**
   * Undoes the scenario before, so that what each one says stays true.
   * @param {import('../scenarios.js').Scenario} scenario
   */
  choose(scenario) {
    this.chosen = scenario
    const { run } = this
    if (run) this.#steps = run.endOnError(this.#steps.then(() => this.#play(run)))
    this.#changed()
  }

  restart() {
    this.run?.end()
    this.run = this.problem = null
    this.chosen = calm
    this.#ensure()
  }

  /** @param {Run} run */
  async #play(run) {
    if (run.ended || this.playing === this.chosen) return
    this.playing = null
    await this.#undo()
    if (run.ended) return
    const scenario = this.chosen
    const undo = await scenario.enter(run)
    if (run.ended) return
    this.#undo = undo
    this.playing = scenario
    this.#changed()
  }

  #ensure() {
    const canRun = !this.#signal.aborted && !this.problem && !document.hidden && connectionState() === 'live'
    if (!canRun || this.run?.ended === false) return
    const paused = this.run?.stream.paused ?? false
    const run = new Run(this.#changed, error => this.#ended(error))
    this.run = run
    run.stream.paused = paused
    track(run)
    this.playing = null
    this.#undo = async () => {}
    this.#steps = run.endOnError(run.start())
    this.choose(this.chosen)
  }

  /** @param {unknown} error */
  #ended(error) {
    deleteEnded()
    if (isKind(error, 'offline', 'unavailable')) setTimeout(() => this.#ensure(), retryPause)
    else this.problem = error
    this.#changed()
  }
}
