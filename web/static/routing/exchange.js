/** @import { Exchange } from '../api/types.js' */
import { figure } from '../kit/figures.js'
import { count } from '../kit/format.js'
import { resourcePage } from '../resource/frame.js'
import { routeGraph } from './graph.js'

export const styles = ['resource/resource.css', 'routing/routing.css']

/** @param {Exchange} exchange */
function summary({ subjects, unrouted }) {
  const captured = subjects.length > 0
    ? ` · captures ${subjects.slice(0, 3).join(', ')}${subjects.length > 3 ? ' and more'
    : ''} from NATS` : ''
  return `${unrouted === 'reject' ? 'Refuses' : 'Drops and counts'} what no binding takes${captured}`
}

/** @param {Exchange} exchange */
const figures = ({ stats }) => [
  figure('Bindings', count(stats.bindings)),
  figure('Published', count(stats.published)),
  figure('Unrouted', count(stats.unrouted), stats.unrouted > 0 && 'danger'),
]

/** @type {import('../resource/frame.js').Tab<Exchange>} */
const bindingsTab = ({ view }) => ({ element: routeGraph(view, view.name) })

/** @param {import('../shell/router.js').View} view */
export function mount(view) {
  resourcePage(view, { kind: 'exchange', summary, figures, charts: [], tabs: { Bindings: bindingsTab } })
}
