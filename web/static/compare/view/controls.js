// What the visitor can press: the scenarios with their way back, and the stream's own buttons.
import { fill, h, setText, svg } from '../../kit/dom.js'
import { icon } from '../../kit/icons.js'
import { calm, scenarios } from '../scenarios.js'

/** @typedef {import('../run/supervisor.js').Supervisor} Supervisor */

const burst = 20

/** @param {Supervisor} supervisor */
export function scenarioPicker(supervisor) {
  /** @param {import('../scenarios.js').Scenario} scenario */
  const toggle = scenario => supervisor.choose(supervisor.chosen === scenario ? calm : scenario)
  const buttons = scenarios.map(scenario => h('button',
    { type: 'button', 'aria-pressed': 'false', onclick: () => toggle(scenario) },
    svg('svg', { class: 'icon', viewBox: '0 0 16 16', 'aria-hidden': 'true' }, svg('path', { d: scenario.glyph })),
    scenario.label))
  const goBack = () => {
    // This button is about to go, and the focus must not go with it.
    buttons[scenarios.indexOf(supervisor.chosen)]?.focus({ preventScroll: true })
    supervisor.choose(calm)
  }
  const [cause, back] = [h('span'), h('button', { class: 'button small', type: 'button', onclick: goBack })]
  const announcement = h('p', { class: 'unseen', role: 'status' })
  const element = h('div', { class: 'picker' },
    h('div', { class: 'choices', role: 'group', 'aria-label': 'Scenarios' }, buttons),
    h('p', { class: 'cause' }, cause, back), announcement)
  /** @type {import('../scenarios.js').Scenario | null} */
  let shown = null

  function draw() {
    const { chosen } = supervisor
    if (shown === chosen) return
    if (shown) setText(announcement, `${chosen.cause} Log: ${chosen.log} Queue: ${chosen.queue}`)
    shown = chosen
    buttons.forEach((button, i) => (button.ariaPressed = String(scenarios[i] === chosen)))
    setText(cause, chosen.cause)
    setText(back, chosen.back)
    back.hidden = chosen === calm
  }
  return { element, draw }
}

/** @param {Supervisor} supervisor */
export function streamButtons(supervisor) {
  /** @param {(run: import('../run/run.js').Run) => void} act */
  const onRun = act => () => {
    const { run } = supervisor
    if (!run?.snapshot || run.ended) return
    act(run)
    run.changed()
  }
  const togglePause = onRun(({ stream }) => (stream.paused = !stream.paused))
  const sendBurst = onRun(run => run.endOnError(run.stream.send(burst)))
  const pause = h('button', { class: 'button pause', type: 'button', onclick: togglePause })
  const send = h('button', { class: 'button', type: 'button', onclick: sendBurst }, icon('send'), `Send ${burst}`)
  const element = h('div', { class: 'row', role: 'group', 'aria-label': 'The stream' },
    pause, send,
    h('button', { class: 'button', type: 'button', onclick: () => supervisor.restart() }, icon('replay'), 'Start over'))

  function draw() {
    const { run } = supervisor
    const label = run?.stream.paused ? 'Resume' : 'Pause'
    if (pause.textContent !== label) fill(pause, icon(run?.stream.paused ? 'play' : 'pause'), label)
    pause.ariaDisabled = send.ariaDisabled = String(!run?.snapshot || run.ended)
  }
  return { element, draw }
}
