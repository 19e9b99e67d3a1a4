// A browser does not tell a page why a WebSocket failed to open, so this asks over plain HTTP.
import { isKind } from './error.js'
import { request } from './http.js'

const upgrade = 'pass WebSockets on (nginx: proxy_http_version 1.1; '
  + 'proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade;)'

/** What to set so that the socket can open, or '' if the server does not answer at all. */
export async function diagnoseSocket() {
  // The route takes no POST, so nothing changes. But only a POST carries the page's origin, as the socket does.
  const error = await request('POST', 'v1/ws').catch(refusal => refusal)
  if (isKind(error, 'forbidden')) {
    return `The server does not know that ${location.origin} is its own address. `
      + `Have the proxy pass the Host header on `
      + `(nginx: proxy_set_header Host $http_host;), or start the server with --allow-origin ${location.origin}. `
      + `The proxy must also ${upgrade}.`
  }
  if (!isKind(error, 'method_not_allowed', 'unauthorized')) return ''
  return `The server answers, but its WebSocket does not open. Have the proxy ${upgrade}.`
}
