// Seeking, truncating and replaying: the actions that take a position in a log.
/** @import { Group, Log, Partition } from '../api/types.js' */
/** @import { Field } from '../actions/controls.js' */
import { call } from '../api/connection.js'
import { positionHint } from '../api/position.js'
import { ask } from '../actions/ask.js'
import { create } from '../actions/edit.js'
import { form } from '../actions/form.js'
import { clock, plural } from '../kit/format.js'
import { toast } from '../kit/toast.js'

/** @param {Log} log @param {string} name @param {string} label @returns {Field[]} */
function positionFields({ partitions }, name, label) {
  /** @type {Field} */
  const partition = {
    name: 'partition', label: 'Partition', type: 'number', placeholder: 'all',
    hint: `0 to ${partitions - 1}. An offset needs one.`,
  }
  return [
    { name, label, type: 'position', hint: positionHint, required: true, full: partitions === 1 },
    ...(partitions > 1 ? [partition] : []),
  ]
}

/** @param {Record<string, any>} seek The fields of the request. */
async function seekEffect({ name, group, to, partition }) {
  // A dry run of a truncate is the one call that turns any position into an offset for each partition.
  /** @type {[{ partitions: Partition[] }, Group]} */
  const [places, now] = await Promise.all([
    call('logs.truncate', { name, before: to, partition, dry_run: true }),
    call('groups.get', { name, group }),
  ])
  let [again, skipped] = [0, 0]
  for (const each of now.partitions) {
    if (partition !== undefined && each.partition !== Number(partition)) continue
    const step = places.partitions[each.partition].earliest - (each.latest - each.lag)
    if (step < 0) again -= step
    else skipped += step
  }
  const effects = [
    again > 0 && `read ${plural(again)} again`,
    skipped > 0 && `skip ${plural(skipped)} that it has not read`,
  ].filter(Boolean)
  if (effects.length === 0) return { text: 'The group stands there now, so it will repeat and skip nothing.' }
  return { text: `The group will ${effects.join(', and ')}.` }
}

/** @param {Log} log @param {string} group @param {() => void} done */
export function seek(log, group, done) {
  const filled = form(positionFields(log, 'to', 'To'))
  ask({
    title: `Seek the group ${group}`,
    intro: 'Its members go on from the new place at their next poll.',
    submit: 'Seek', form: filled,
    request: () => ({ op: 'groups.seek', fields: { name: log.name, group, ...filled.values() } }),
    review: ({ fields }) => seekEffect(fields),
    done: moved => {
      toast(`Moved the group ${group}. It has ${plural(moved.lag)} to read.`)
      done()
    },
  })
}

/** @param {Log} log @param {() => void} done */
export function truncate(log, done) {
  const filled = form(positionFields(log, 'before', 'Delete all before'))
  ask({
    title: `Truncate the log ${log.name}`,
    intro: 'Offsets go on where they were. Groups that are behind skip what is deleted.',
    submit: 'Truncate', form: filled, danger: true,
    request: () => ({ op: 'logs.truncate', fields: { name: log.name, ...filled.values() } }),
    review: async ({ op, fields }) => {
      const counted = await call(op, { ...fields, dry_run: true })
      if (counted.done === 0) return { text: 'No message lies before that place.', nothing: true }
      return { text: `This deletes ${plural(counted.done)}. It cannot be undone.` }
    },
    done: result => {
      toast(`Deleted ${plural(result.done)}.`)
      done()
    },
  })
}

/**
 * A replay is a feed with an end. It starts from what the view shows.
 * @param {Log} log
 * @param {URLSearchParams} query
 */
export function replay(log, query) {
  const from = log.partitions === 1 || !query.has('partition') ? query.get('from') : null
  create('feed', {
    title: `Replay ${log.name} into a queue`, submit: 'Replay',
    intro: `A feed copies this stretch of the log’s ${plural(log.stats.messages)}, each exactly once. `
      + `The log stays as it is.`,
    values: {
      name: `${log.name}.replay-${clock(Date.now()).replaceAll(':', '')}`,
      log: log.name, from, until: 'latest', filter: query.get('filter'),
    },
  })
}
