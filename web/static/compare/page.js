// Compare: one stream into a real log and a real queue, with consumers that run in this page.
import { isKind } from '../api/error.js'
import { fill, h } from '../kit/dom.js'
import { explain } from '../kit/format.js'
import { emptyState } from '../kit/states.js'
import { Supervisor } from './run/supervisor.js'
import { calm, scenarios } from './scenarios.js'
import { scenarioPicker, streamButtons } from './view/controls.js'
import { meanings } from './view/figures.js'
import { guide } from './view/guide.js'
import { side } from './view/side.js'
import { source } from './view/source.js'

export const styles = ['compare/page.css', 'compare/drawing.css']

/** @param {Supervisor} supervisor */
function problemState(supervisor) {
  const again = h('button', { class: 'button primary', type: 'button', onclick: () => supervisor.restart() },
    'Start again')
  if (isKind(supervisor.problem, 'forbidden')) {
    return emptyState('This token may not run Compare',
      ['Compare makes an exchange, a log and a queue of its own, so it needs manage, publish and consume on ',
        h('code', {}, 'compare.*'),
        '. Sign in with a token that has them, or run ', h('code', {}, 'tandem demo'), ' on your own machine.'])
  }
  if (isKind(supervisor.problem, 'not_found')) {
    return emptyState('A part of this run was deleted', 'The rest of it has been cleaned up.', again)
  }
  return emptyState('The run has stopped', explain(supervisor.problem), again)
}

/** @param {Supervisor} supervisor */
function stateOf({ run, problem, playing, chosen }) {
  if (problem) return 'failed'
  if (!run || run.ended) return 'stopped'
  return run.snapshot && playing === chosen ? 'running' : 'changing'
}

/** @param {import('../shell/router.js').View} view */
export function mount({ root, query, signal, setQuery }) {
  let frame = 0
  /** @type {unknown} */
  let shownProblem = null
  const first = scenarios.find(({ id }) => id === query.get('scenario')) ?? calm
  const supervisor = new Supervisor(first, signal, () => (frame ||= requestAnimationFrame(draw)))
  const stream = streamButtons(supervisor)
  const picker = scenarioPicker(supervisor)
  const origin = source(supervisor)
  const sides = [side('log'), side('queue')]
  const live = h('div', { class: 'live' },
    picker.element, origin.element, h('div', { class: 'sides' }, sides.map(({ element }) => element)))
  const [trouble, explained] = [h('div', { class: 'card', role: 'alert', hidden: true }), meanings()]
  root.classList.add('compare')
  root.append(
    h('header', { class: 'page-head' },
      h('div', {},
        h('h1', { tabindex: -1 }, 'Log or queue?'),
        h('p', {},
          'One stream of orders goes into a real log and a real queue on this server. Nothing here is simulated.')),
      stream.element),
    trouble, live, explained, guide())
  draw()

  function draw() {
    frame = 0
    if (signal.aborted) return
    const { run, chosen, problem } = supervisor
    root.dataset.state = stateOf(supervisor)
    if (problem !== shownProblem) {
      shownProblem = problem
      const hadFocus = root.contains(document.activeElement)
      live.hidden = explained.hidden = stream.element.hidden = Boolean(problem)
      trouble.hidden = !problem
      fill(trouble, problem ? problemState(supervisor) : null)
      if (hadFocus) root.querySelector('h1')?.focus()
    }
    if ((query.get('scenario') ?? '') !== chosen.id) setQuery({ scenario: chosen.id })
    for (const part of [stream, picker, origin]) part.draw()
    if (run) for (const each of sides) each.draw(run, chosen)
  }
}
