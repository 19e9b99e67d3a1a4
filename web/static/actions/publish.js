/** @import { Destination, Kind } from '../api/types.js' */
/** @import { Field } from './controls.js' */
import { denial, followed } from '../api/access.js'
import { Raw } from '../api/json.js'
import { button } from '../kit/button.js'
import { explain, plural } from '../kit/format.js'
import { kindAndName } from '../kit/links.js'
import { toast } from '../kit/toast.js'
import { ask } from './ask.js'
import { form } from './form.js'

/** Each with the kinds that take it, unless all do. @type {(Field & { only?: Kind[] })[]} */
const messageFields = [
  { name: 'route', label: 'Route', type: 'code', placeholder: 'such as order.paid', only: ['exchange'], full: true },
  { name: 'body', label: 'Body', type: 'body', full: true },
  { name: 'format', label: 'The body is', type: 'choice', options: ['JSON', 'text', 'base64', 'a tombstone'] },
  { name: 'key', label: 'Key', type: 'exact', placeholder: 'none' },
  { name: 'headers', label: 'Headers', type: 'headers', placeholder: 'name: value', full: true, rare: true },
  {
    name: 'partition', label: 'Partition', type: 'number', placeholder: 'by key', only: ['log', 'exchange'], rare: true,
  },
  {
    name: 'priority', label: 'Priority', type: 'number', placeholder: '0, up to 9',
    only: ['queue', 'exchange'], rare: true,
  },
  { name: 'delay', label: 'Delay', placeholder: 'none, or such as 30s', only: ['queue', 'exchange'], rare: true },
  { name: 'ttl', label: 'Time to live', placeholder: 'no limit', only: ['queue', 'exchange'], rare: true },
  { name: 'id', label: 'Id', placeholder: 'none', rare: true },
  { name: 'content_type', label: 'Content type', rare: true },
  { name: 'reply_to', label: 'Reply to', rare: true },
  { name: 'correlation_id', label: 'Correlation id', rare: true },
]

export const sampleBody = '{"hello": "world"}'

/** @param {Kind} kind */
export const fieldsOfMessage = kind => messageFields.filter(({ only }) => !only || only.includes(kind))

/** The message that a form of those fields describes. @param {Record<string, any>} values */
export function messageFrom({ format, body, ...rest }) {
  if (format === 'text') return { ...rest, text: body }
  if (format === 'base64') return { ...rest, base64: body.replace(/\s/g, '') }
  if (format !== 'JSON') return { ...rest, tombstone: true }
  try {
    JSON.parse(body)
  } catch (error) {
    throw new Error(`The body is not JSON. Mend it, or send it as text. ${explain(error)}`, { cause: error })
  }
  return { ...rest, value: new Raw(body.trim()) }
}

/**
 * @param {{ duplicate?: boolean, routed?: Destination[], seq?: number, partition?: number, offset?: number }} result
 */
function describe({ duplicate, routed, seq, partition, offset }) {
  if (duplicate) return 'Nothing was stored: that id was published before.'
  if (!routed) return seq ? `Published as seq ${seq}.` : `Published at offset ${offset} of partition ${partition}.`
  if (routed.length === 0) return 'No binding took the message, so it was dropped.'
  if (routed.length > 3) return `Published to ${plural(routed.length, 'destination')}.`
  return `Published to ${routed.map(to => kindAndName(to).join(' ')).join(', ')}.`
}

/** @param {Kind} kind @param {string} name @param {() => void} done */
export function publishButton(kind, name, done) {
  const open = () => {
    const filled = form(fieldsOfMessage(kind), { body: sampleBody })
    ask({
      title: `Publish to the ${kind} ${name}`,
      intro: 'It is a real message: consumers will get it.', submit: 'Publish', form: filled,
      request: () => ({ op: `${kind}s.publish`, fields: { name, message: messageFrom(filled.values()) } }),
      done: result => {
        toast(describe(result))
        done()
      },
    })
  }
  const log = followed(name)?.log
  const off = log ? `This queue follows a log. Publish to the log ${log}.` : denial('publish', name)
  return button('Publish', open, { glyph: 'send', look: 'primary', off })
}
