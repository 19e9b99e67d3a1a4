import { ApiError, offline } from './error.js'
import { encode, parse } from './json.js'
import { token } from './token.js'

/**
 * Calls a REST route, such as request('DELETE', 'v1/queues/jobs'). Prefer a socket: a browser logs each refusal
 * over HTTP as an error. But only this can, with keepalive, outlive a tab that is closing.
 * @param {string} method
 * @param {string} path
 * @param {{ body?: unknown, keepalive?: boolean, signal?: AbortSignal }} [options]
 * @returns {Promise<any>}
 */
export async function request(method, path, { body, ...options } = {}) {
  const headers = new Headers(token() ? { Authorization: `Bearer ${token()}` } : {})
  const encoded = body === undefined ? null : encode(body)
  const answer = await fetch(path, { ...options, method, headers, cache: 'no-store', body: encoded })
    .then(response => response.text())
    .then(parse)
    .catch(() => Promise.reject(offline(true)))
  if (answer.error) throw new ApiError(answer.error)
  return answer
}
