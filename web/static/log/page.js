/** @import { History, Log } from '../api/types.js' */
import { denial } from '../api/access.js'
import { exactSize } from '../actions/controls.js'
import { button } from '../kit/button.js'
import { figure } from '../kit/figures.js'
import { bytes, count, rate } from '../kit/format.js'
import { resourcePage } from '../resource/frame.js'
import { historyChart, rateChart } from '../resource/history.js'
import { groupsTab } from './groups.js'
import { messagesTab } from './messages.js'
import { replay } from './positions.js'
import { partitionsTab } from './partitions.js'

export const styles = ['resource/resource.css', 'messages/messages.css']

/** @param {Log} log */
function summary({ max_age: maxAge, max_bytes: maxBytes, max_partition_bytes: maxPartitionBytes, compact }) {
  const limits = [
    maxAge && `for ${maxAge}`,
    maxBytes && `up to ${exactSize(maxBytes)}`,
    maxPartitionBytes && `up to ${exactSize(maxPartitionBytes)} a partition`,
  ].filter(Boolean)
  return `Keeps ${compact ? 'the newest message of each key' : 'every message'} ${limits.join(', ') || 'for ever'}`
}

/** @param {Log} log @param {History | null} history */
const figures = ({ stats, partitions }, history) => [
  figure('Messages', count(stats.messages)),
  figure('Size', bytes(stats.bytes)),
  figure('Partitions', count(partitions)),
  figure('In/s', rate(history?.in.at(-1))),
  figure('Read/s', rate(history?.out.at(-1))),
  figure('Lag of all groups', count(history?.backlog.at(-1))),
]

/** @param {import('../shell/router.js').View} view */
export function mount(view) {
  resourcePage(view, {
    kind: 'log', summary, figures,
    actions: log => button('Replay', () => replay(log, view.query), {
      glyph: 'replay', off: denial('consume', log.name) || denial('manage'),
    }),
    charts: [
      rateChart('log'),
      historyChart({ title: 'Lag', series: [{ measure: 'backlog', label: 'All groups', tone: 'log', area: true }] }),
      historyChart({
        title: 'Size', format: bytes, base: 1024,
        series: [{ measure: 'bytes', label: 'Stored', tone: 'log', area: true }],
      }),
    ],
    tabs: { Messages: messagesTab, Groups: groupsTab, Partitions: partitionsTab },
  })
}
