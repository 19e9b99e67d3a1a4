/** @import { Log, Partition } from '../api/types.js' */
import { denial } from '../api/access.js'
import { button } from '../kit/button.js'
import { h } from '../kit/dom.js'
import { meter } from '../kit/figures.js'
import { count } from '../kit/format.js'
import { hrefOf } from '../kit/links.js'
import { countingPager } from '../kit/pager.js'
import { table } from '../kit/table.js'
import { truncate } from './positions.js'

const size = 64

/** @type {import('../resource/frame.js').Tab<Log>} */
export const partitionsTab = ({ view, current, refresh }) => {
  let longest = 0
  /** @param {Partition} each */
  const link = ({ partition }) =>
    h('a', { href: hrefOf('log', view.name, { partition: String(partition) }), title: 'Show its messages' }, partition)
  const rows = table({
    label: 'Partitions',
    key: (/** @type {Partition} */ each) => each.partition,
    columns: [
      { label: 'Partition', cell: link },
      {
        label: 'Offsets kept', look: 'fluid',
        cell: ({ earliest, latest }) => meter(latest / longest, earliest / longest),
      },
      { label: 'Earliest', look: 'number offset', cell: ({ earliest }) => count(earliest) },
      { label: 'Next', look: 'number offset', cell: ({ latest }) => count(latest) },
      {
        label: 'Span', look: 'number offset wide-only', hint: 'In a compacted log, some of these offsets are gaps.',
        cell: ({ earliest, latest }) => count(latest - earliest),
      },
    ],
  })
  const update = () => {
    const { partitions } = current().stats
    longest = Math.max(...partitions.map(each => each.latest))
    rows.update(partitions.slice(pager.skip(), pager.skip() + size), null)
    pager.update(partitions.length)
  }
  const pager = countingPager(view, { parameter: 'skip', size, reload: update })
  return {
    element: h('section', { class: 'card' },
      h('div', { class: 'list-bar' }, h('p', {}, 'Order holds within a partition, and a key keeps to one.'),
        button('Truncate', () => truncate(current(), refresh),
          { glyph: 'trash', look: 'small danger', off: denial('manage', view.name) })),
      rows.element, pager.element),
    update,
  }
}
