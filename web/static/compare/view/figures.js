// What is measured on each side, and what it means.
import { h, setText } from '../../kit/dom.js'
import { bytes, count, duration, rate } from '../../kit/format.js'
import { windows } from '../run/meter.js'
import { mainGroup } from '../run/plan.js'

/** @typedef {'throughput' | 'p50' | 'p99' | 'backlog' | 'redeliveries' | 'bytes'} FigureKey */
/** @typedef {Record<FigureKey, number | null | undefined>} Reading */

/** @type {{ key: keyof Reading, label: string, format: (n: number) => string, meaning: string }[]} */
const figures = [
  {
    key: 'throughput', label: 'Throughput', format: n => `${rate(n)}/s`,
    meaning: `Orders committed or acked a second, over the last ${duration(windows.throughput)}. `
      + `This page sets the pace, slow enough to watch; “tandem bench” finds the server’s limit.`,
  },
  {
    key: 'p50', label: 'p50 latency', format: duration,
    meaning: `The median wait from publish to delivery, `
      + `among the orders finished in the last ${duration(windows.latency)}. `
      + `It covers the sync to disk and the time in line, but not the work.`,
  },
  {
    key: 'p99', label: 'p99 latency', format: duration,
    meaning: 'The wait that 99 in 100 stay within; among fewer than 100, the longest. '
      + 'An order that is still waiting shows in the backlog, not here.',
  },
  {
    key: 'backlog', label: 'Backlog', format: count,
    meaning: 'In the log, what lies ahead of the cursors of A and B’s group. '
      + 'In the queue, what is ready, leased or waiting for a retry.',
  },
  {
    key: 'redeliveries', label: 'Redeliveries', format: count,
    meaning: 'Deliveries of a message that the group or the queue had handed out before: '
      + 'after a failure, a replay, or a consumer that went with one in its hands.',
  },
  {
    key: 'bytes', label: 'Bytes kept', format: bytes,
    meaning: 'The size that the server reports. A log keeps what was read; a queue counts only its backlog.',
  },
]

/** @typedef {import('../run/run.js').Run} Run */

/** @param {Run} run @returns {Reading} */
export const readLog = run => ({
  ...run.progress.meter.read(), backlog: run.group(mainGroup)?.lag, bytes: run.snapshot?.log.bytes,
})

/** @param {Run} run @returns {Reading} */
export function readQueue(run) {
  const queue = run.snapshot?.queue
  return { ...run.queueMeter.read(), backlog: queue && queue.ready + queue.leased + queue.delayed, bytes: queue?.bytes }
}

export function figureStrip() {
  const values = figures.map(({ key }) => h('dd', { 'data-figure': key }, '–'))
  const element = h('dl', { class: 'stats figures' },
    figures.map(({ label, meaning }, i) => h('div', { title: meaning }, h('dt', {}, label), values[i])))
  /** @param {Reading} reading */
  const show = reading => figures.forEach(({ key, format }, i) => {
    const value = reading[key]
    setText(values[i], value == null ? '–' : format(value))
  })
  return { element, show }
}

export function meanings() {
  return h('section', { class: 'meanings' },
    h('h2', {}, 'What the figures mean'),
    h('dl', {}, figures.map(({ label, meaning }) => h('div', {}, h('dt', {}, label), h('dd', {}, meaning)))))
}
