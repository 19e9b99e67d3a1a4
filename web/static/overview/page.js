/** @import { NodeStatus } from '../api/types.js' */
import { call } from '../api/connection.js'
import { poll } from '../api/poll.js'
import { h, render } from '../kit/dom.js'
import { icon } from '../kit/icons.js'
import { problemSlot } from '../kit/states.js'
import { diskWarning, health } from './health.js'
import { nodesPanel } from './nodes.js'
import { modePanel } from './panel.js'
import { welcome } from './welcome.js'

export const styles = ['overview/overview.css']

/** @param {import('../shell/router.js').View} view */
export function mount(view) {
  const [status, warning] = [h('dl', { class: 'health card' }), h('div', { class: 'problem' })]
  const problem = problemSlot()
  const panels = [modePanel(view, 'log', () => refresh()), modePanel(view, 'queue', () => refresh())]
  const modes = h('div', { class: 'modes', hidden: true }, panels.map(panel => panel.element))
  const invitation = h('a', { class: 'button', href: '#/compare', hidden: true },
    icon('compare'), 'Log or queue? Compare them live', icon('arrow'))
  const firstSteps = welcome()

  // A node without a leader answers this, and nothing else on the page.
  const showHealth = async () => {
    /** @type {NodeStatus} */
    const node = await call('node.get')
    render(status, health(node))
    render(warning, diskWarning(node))
  }

  const refresh = poll(view.signal, async () => {
    const [, ...totals] = await Promise.all([showHealth(), ...panels.map(panel => panel.load())])
    modes.hidden = invitation.hidden = totals.every(total => total === 0)
    firstSteps.hidden = !modes.hidden
  }, problem.report)

  view.root.append(
    h('header', { class: 'page-head' }, h('h1', {}, 'Overview'), invitation),
    problem.element, warning, status, nodesPanel(view.signal), modes, firstSteps)
}
