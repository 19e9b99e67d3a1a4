// Numbers and times as people read them. What is not known is a dash.

/** @typedef {number | null | undefined} Figure */

const unknown = '–'
const whole = new Intl.NumberFormat('en', { maximumFractionDigits: 0 })
const threeDigits = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 })
const shortened = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 })

/** 1,234,567 @param {Figure} n */
export const count = n => (n == null ? unknown : whole.format(n))

/** 1.23M @param {Figure} n */
export const compact = n => (n == null ? unknown : shortened.format(n))

/** Messages a second, without the unit: 0.5, 12, 1,234, 50.1K. @param {Figure} n */
export function rate(n) {
  if (n == null || n >= 10_000) return compact(n)
  return n < 10 ? String(Math.round(n * 10) / 10) : count(n)
}

/** 1 message, 2 messages. @param {number} n */
export const plural = (n, noun = 'message') => `${count(n)} ${noun}${n === 1 ? '' : 's'}`

/** 4 MiB @param {Figure} n */
export function bytes(n) {
  if (n == null) return unknown
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB']
  let unit = 0
  for (; n >= 1000 && unit < units.length - 1; unit++) n /= 1024
  return `${threeDigits.format(n)} ${units[unit]}`
}

/** 0.42 ms, 1.5 s, 3 min, 2 h, 5 d. @param {Figure} ms */
export function duration(ms) {
  if (ms == null) return unknown
  if (ms < 999.5) return `${threeDigits.format(Math.round(ms * 100) / 100)} ms`
  if (ms < 10_000) return `${Math.round(ms / 100) / 10} s`
  if (ms < 120_000) return `${Math.round(ms / 1000)} s`
  if (ms < 7_200_000) return `${Math.round(ms / 60_000)} min`
  return ms < 172_800_000 ? `${Math.round(ms / 3_600_000)} h` : `${Math.round(ms / 86_400_000)} d`
}

/** How long ago, in whole seconds at least. @param {string | null | undefined} time */
export function age(time) {
  return time ? duration(Math.max(1, Math.round((Date.now() - Date.parse(time)) / 1000)) * 1000) : unknown
}

const pad = (/** @type {number} */ n, width = 2) => String(n).padStart(width, '0')

/** 14:03:09, in the browser's zone. @param {string | number} time */
export function clock(time) {
  const at = new Date(time)
  return `${pad(at.getHours())}:${pad(at.getMinutes())}:${pad(at.getSeconds())}`
}

/** 14:03:09.120 today, and 2026-01-31 14:03:09 on another day. @param {string | number} time */
export function moment(time) {
  const at = new Date(time)
  if (at.toDateString() === new Date().toDateString()) return `${clock(time)}.${pad(at.getMilliseconds(), 3)}`
  return `${at.getFullYear()}-${pad(at.getMonth() + 1)}-${pad(at.getDate())} ${clock(time)}`
}

/** An error's description as a sentence. @param {unknown} error */
export function explain(error) {
  const text = error instanceof Error ? error.message : String(error)
  return text.replace(/^[a-z]+(?=[ ,])/, word => word[0].toUpperCase() + word.slice(1))
}
