// Compare: one stream into a real log and a real queue, with consumers that run in this page.
import { isKind } from '../api/error.js'
import { fill, h } from '../kit/dom.js'
import { explain } from '../kit/format.js'
import { emptyState } from '../kit/states.js'
import { Keeper } from './run/keeper.js'
import { calm, scenarios } from './scenarios.js'
import { scenarioPicker, streamButtons } from './view/controls.js'
import { meanings } from './view/figures.js'
import { guide } from './view/guide.js'
import { side } from './view/side.js'
import { source } from './view/source.js'

export const styles = ['compare/page.css', 'compare/drawing.css']

/** @param {Keeper} keeper */
function problemState(keeper) {
  const again = h('button', { class: 'button primary', type: 'button', onclick: () => keeper.restart() }, 'Start again')
  if (isKind(keeper.problem, 'forbidden')) {
    return emptyState('This token may not run Compare',
      ['Compare makes an exchange, a log and a queue of its own, so it needs manage, publish and consume on ', h('code', {}, 'compare.*'),
        '. Sign in with a token that has them, or run ', h('code', {}, 'tandem demo'), ' on your own machine.'])
  }
  if (isKind(keeper.problem, 'not_found')) return emptyState('A part of this run was deleted', 'The rest of it has been cleaned up.', again)
  return emptyState('The run has stopped', explain(keeper.problem), again)
}

/** @param {Keeper} keeper */
function stateOf({ run, problem, playing, chosen }) {
  if (problem) return 'failed'
  if (!run || run.ended) return 'stopped'
  return run.survey && playing === chosen ? 'running' : 'changing'
}

/** @param {import('../shell/router.js').View} view */
export function mount({ root, query, signal, setQuery }) {
  let frame = 0
  /** @type {unknown} */
  let shownProblem = null
  const keeper = new Keeper(scenarios.find(({ id }) => id === query.get('scenario')) ?? calm, signal, () => (frame ||= requestAnimationFrame(draw)))
  const [stream, picker, fork, sides] = [streamButtons(keeper), scenarioPicker(keeper), source(keeper), [side('log'), side('queue')]]
  const live = h('div', { class: 'live' }, picker.element, fork.element, h('div', { class: 'sides' }, sides.map(({ element }) => element)))
  const [trouble, explained] = [h('div', { class: 'card', role: 'alert', hidden: true }), meanings()]
  root.classList.add('compare')
  root.append(
    h('header', { class: 'page-head' },
      h('div', {}, h('h1', { tabindex: -1 }, 'Log or queue?'), h('p', {}, 'One stream of orders goes into a real log and a real queue on this server. Nothing here is simulated.')),
      stream.element),
    trouble, live, explained, guide())
  draw()

  function draw() {
    frame = 0
    if (signal.aborted) return
    const { run, chosen, problem } = keeper
    root.dataset.state = stateOf(keeper)
    if (problem !== shownProblem) {
      shownProblem = problem
      const hadFocus = root.contains(document.activeElement)
      live.hidden = explained.hidden = stream.element.hidden = Boolean(problem)
      trouble.hidden = !problem
      fill(trouble, problem ? problemState(keeper) : null)
      if (hadFocus) root.querySelector('h1')?.focus()
    }
    if ((query.get('scenario') ?? '') !== chosen.id) setQuery({ scenario: chosen.id })
    for (const part of [stream, picker, fork]) part.draw()
    if (run) for (const each of sides) each.draw(run, chosen)
  }
}
