export const positionHint = 'earliest, latest, an offset, or a time: 15m ago, 14:30, 2030-01-31 09:00.'

/** @type {Record<string, number>} */
const unitMs = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 }

/** The milliseconds of a duration such as 1h30m, or NaN. @param {string} text */
export function milliseconds(text) {
  if (!/^(\d+(\.\d+)?(ms|[smhd]))+$/.test(text)) return NaN
  const parts = [...text.matchAll(/([\d.]+)(ms|[smhd])/g)]
  return parts.reduce((sum, [, amount, unit]) => sum + Number(amount) * unitMs[unit], 0)
}

/**
 * Turns a relative or a local time into one that the API takes. All else is left for the server to judge.
 * @param {string} text
 */
export function position(text) {
  const local = /^(?:(\d{4})-(\d\d)-(\d\d)[ T]?)?(?:(\d\d?):(\d\d)(?::(\d\d)(?:\.(\d{3}))?)?)?$/.exec(text)
  let start = local && text ? Date.now() : NaN
  if (text.endsWith(' ago')) start = Date.now() - milliseconds(text.slice(0, -' ago'.length))
  const at = new Date(start)
  if (local) {
    const [year, month, day, hour, minute, second, ms] = local.slice(1).map(part => Number(part ?? 0))
    if (year) at.setFullYear(year, month - 1, day)
    at.setHours(hour, minute, second, ms)
    // A date rolls 31 February over into March.
    const rolledOver = at.getMinutes() !== minute || at.getHours() !== hour || (year && at.getMonth() !== month - 1)
    if (!text || rolledOver) return text
  }
  return Number.isNaN(at.getTime()) ? text : at.toISOString()
}
