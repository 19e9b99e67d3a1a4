/** @import { History, Measure } from '../api/types.js' */
/** @import { Series } from '../kit/chart.js' */
import { chart } from '../kit/chart.js'
import { rate } from '../kit/format.js'

/** A young server's chart still spans two minutes. */
const fewestSlots = 61

/**
 * A chart of the server's history.
 * @param {Omit<Parameters<typeof chart>[0], 'series'> & { series: (Series & { measure: Measure })[] }} options
 */
export function historyChart(options) {
  const { element, update } = chart(options)
  return {
    element,
    /** @param {History} history */
    update: history => update({
      end: Date.parse(history.end),
      step: history.step_ms,
      slots: Math.max(fewestSlots, history.in.length),
      values: options.series.map(({ measure }) => history[measure]),
    }),
  }
}

/** @param {'log' | 'queue'} kind */
export function rateChart(kind) {
  return historyChart({
    title: 'Messages a second',
    format: rate,
    series: [
      { measure: 'in', label: 'In', tone: kind, area: true },
      { measure: 'out', label: kind === 'log' ? 'Read' : 'Acked', tone: 'neutral', dashed: true },
    ],
  })
}
