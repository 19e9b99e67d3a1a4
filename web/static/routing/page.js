import { createButton } from '../actions/edit.js'
import { h } from '../kit/dom.js'
import { routeGraph } from './graph.js'

export const styles = ['routing/routing.css']

/** @param {import('../shell/router.js').View} view */
export function mount(view) {
  view.root.append(
    h('header', { class: 'page-head' },
      h('div', {},
        h('h1', {}, 'Routing'),
        h('p', {}, 'Where messages go: from exchanges by their bindings, and from logs by feeds.')),
      createButton('exchange', {}, 'primary')),
    routeGraph(view))
}
