// The REST form of a request, as a shell command.
/** @import { Request } from './types.js' */
import { identity } from './access.js'
import { encode } from './json.js'

/** Any other verb is a POST to a path that ends in it. @type {Record<string, [method: string, ending: string]>} */
const verbs = {
  put: ['PUT', ''], patch: ['PATCH', ''], delete: ['DELETE', ''],
  get: ['GET', ''], read: ['GET', '/messages'], peek: ['GET', '/messages'],
}

const quote = (/** @type {string} */ text) => `'${text.replaceAll("'", "'\\''")}'`

/** @param {Request} request */
export function curl({ op, fields }) {
  const [noun, verb] = op.split('.')
  const { name, group, binding, ...rest } = fields
  // A batch of one carries every field and any body as it is.
  const [method, ending] = verbs[verb] ?? ['POST', verb === 'publish' ? '/batch' : `/${verb}`]
  const body = verb === 'publish' ? { messages: [rest.message] } : rest
  const nested = { groups: ['logs', name, noun, group], bindings: ['exchanges', name, noun, binding] }
  const path = nested[/** @type {keyof typeof nested} */ (noun)] ?? [noun, name]
  // A transaction's id may be any text, which a browser or a proxy would rewrite in a path.
  const byId = noun === 'transactions' && !/^[\w-]+$/.test(name ?? '')
  const resource = byId ? 'transaction' : path.map(part => encodeURIComponent(part ?? '')).join('/')
  const url = new URL(`v1/${resource}${ending}`, document.baseURI)
  if (byId) url.searchParams.set('id', name ?? '')
  const inQuery = method === 'GET' || method === 'DELETE'
  for (const [field, value] of Object.entries(body)) {
    if (inQuery && value !== undefined) url.searchParams.set(field, value)
  }
  return [
    'curl',
    method !== 'GET' && `-X ${method}`,
    quote(url.href),
    !identity().open && '-H "Authorization: Bearer $TANDEM_TOKEN"',
    !inQuery && encode(body) !== '{}' && `-d ${quote(encode(body))}`,
  ].filter(Boolean).join(' ')
}
