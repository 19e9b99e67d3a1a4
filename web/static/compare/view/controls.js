// What the visitor can press: the scenarios with their way back, and the stream's own buttons.
import { fill, h, setText, svg } from '../../kit/dom.js'
import { icon } from '../../kit/icons.js'
import { calm, scenarios } from '../scenarios.js'

/** @typedef {import('../run/keeper.js').Keeper} Keeper */

const burst = 20

/** @param {Keeper} keeper */
export function scenarioPicker(keeper) {
  const buttons = scenarios.map(scenario => h('button',
    { type: 'button', 'aria-pressed': 'false', onclick: () => keeper.choose(keeper.chosen === scenario ? calm : scenario) },
    svg('svg', { class: 'icon', viewBox: '0 0 16 16', 'aria-hidden': 'true' }, svg('path', { d: scenario.glyph })), scenario.label))
  const goBack = () => {
    // This button is about to go, and the focus must not go with it.
    buttons[scenarios.indexOf(keeper.chosen)]?.focus({ preventScroll: true })
    keeper.choose(calm)
  }
  const [cause, back] = [h('span'), h('button', { class: 'button small', type: 'button', onclick: goBack })]
  const announcement = h('p', { class: 'unseen', role: 'status' })
  const element = h('div', { class: 'picker' },
    h('div', { class: 'choices', role: 'group', 'aria-label': 'Scenarios' }, buttons),
    h('p', { class: 'cause' }, cause, back), announcement)
  /** @type {import('../scenarios.js').Scenario | null} */
  let shown = null

  function draw() {
    const { chosen } = keeper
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

/** @param {Keeper} keeper */
export function streamButtons(keeper) {
  /** @param {(run: import('../run/run.js').Run) => void} act */
  const onRun = act => () => {
    const { run } = keeper
    if (!run?.survey || run.ended) return
    act(run)
    run.changed()
  }
  const pause = h('button', { class: 'button pause', type: 'button', onclick: onRun(({ stream }) => (stream.paused = !stream.paused)) })
  const send = h('button', { class: 'button', type: 'button', onclick: onRun(run => run.attend(run.stream.send(burst))) }, icon('send'), `Send ${burst}`)
  const element = h('div', { class: 'row', role: 'group', 'aria-label': 'The stream' },
    pause, send, h('button', { class: 'button', type: 'button', onclick: () => keeper.restart() }, icon('replay'), 'Start over'))

  function draw() {
    const { run } = keeper
    const label = run?.stream.paused ? 'Resume' : 'Pause'
    if (pause.textContent !== label) fill(pause, icon(run?.stream.paused ? 'play' : 'pause'), label)
    pause.ariaDisabled = send.ariaDisabled = String(!run?.survey || run.ended)
  }
  return { element, draw }
}
