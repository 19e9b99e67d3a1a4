/** @import { Feed } from '../api/types.js' */

/** @param {Feed} feed @returns {{ word: string, tone: string, why: string | null }} */
export function feedState({ paused, stats }) {
  if (stats.state === 'failed') return { word: 'failed', tone: 'danger', why: stats.error }
  if (stats.state === 'done') return { word: 'done', tone: 'neutral', why: null }
  if (paused) return { word: 'paused', tone: 'neutral', why: null }
  if (stats.waiting) return { word: 'waiting', tone: 'strong', why: stats.waiting }
  return { word: 'running', tone: 'good', why: null }
}
