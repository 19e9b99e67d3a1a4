/** @import { Queue } from '../api/types.js' */
import { denial, followed } from '../api/access.js'
import { act } from '../actions/ask.js'
import { button } from '../kit/button.js'
import { h } from '../kit/dom.js'
import { badge, figure } from '../kit/figures.js'
import { age, bytes, count, plural } from '../kit/format.js'
import { resourcePage } from '../resource/frame.js'
import { historyChart, rateChart } from '../resource/history.js'
import { messagesTab } from './messages.js'

export const styles = ['resource/resource.css', 'messages/messages.css']

/** Why messages are not moving, if the counts show a reason. @param {Queue} queue */
function diagnosis({ paused, max_messages: most, overflow, stats: { ready, leased, delayed, consumers } }) {
  if (paused) return [badge('Paused', 'queue'), 'It takes messages and delivers none.']
  if (most !== null && ready + leased + delayed >= Number(most)) {
    const effect = overflow === 'reject' ? 'Publishes are refused.' : 'Each publish drops the oldest message.'
    return [badge('Full', 'danger'), effect]
  }
  return ready > 0 && consumers === 0
    && [badge('No consumer', 'queue'), `Nobody is taking its ${plural(ready, 'ready message')}.`]
}

/** @param {Queue} queue */
function summary(queue) {
  const attempts = queue.max_attempts === 0 ? 'no limit on attempts' : plural(Number(queue.max_attempts), 'attempt')
  const share = followed(queue.name)
  const traits = [
    share && `What the share group ${share.group} has fetched from the log ${share.log}`,
    `${queue.lease} lease`, attempts, queue.ordered && 'ordered by key', queue.exclusive && 'one consumer at a time',
  ]
  return diagnosis(queue) || h('span', {}, traits.filter(Boolean).join(' · '))
}

/** @param {Queue} queue @param {() => void} refresh */
function pauseButton({ name, paused }, refresh) {
  const request = { op: 'queues.patch', fields: { name, paused: !paused } }
  const toggle = () => act(request, `${paused ? 'Resumed' : 'Paused'} the queue ${name}.`).then(refresh)
  return button(paused ? 'Resume' : 'Pause', toggle, { glyph: paused ? 'play' : 'pause', off: denial('manage', name) })
}

/** @param {Queue} queue */
const figures = ({ stats }) => [
  figure('Ready', count(stats.ready)),
  figure('Leased', count(stats.leased)),
  figure('Delayed', count(stats.delayed)),
  figure('Dead', count(stats.dead), stats.dead > 0 && 'danger'),
  figure('Consumers', count(stats.consumers)),
  figure('Longest wait', age(stats.oldest)),
  figure('Size', bytes(stats.bytes)),
  figure('Acked in all', count(stats.acked)),
]

/** @param {import('../shell/router.js').View} view */
export function mount(view) {
  const held = historyChart({
    title: 'Messages held',
    series: [
      { measure: 'ready', label: 'Ready', tone: 'queue', area: true },
      { measure: 'leased', label: 'Leased', tone: 'neutral', hideIfZero: true },
      { measure: 'delayed', label: 'Delayed', tone: 'neutral', dashed: true, hideIfZero: true },
      { measure: 'dead', label: 'Dead', tone: 'danger', hideIfZero: true },
    ],
  })
  resourcePage(view, {
    kind: 'queue', summary, actions: pauseButton, figures,
    charts: [rateChart('queue'), held], tabs: { Messages: messagesTab },
  })
}
