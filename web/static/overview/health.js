/** @import { NodeStatus } from '../api/types.js' */
import { h } from '../kit/dom.js'
import { badge, figure, meter } from '../kit/figures.js'
import { age, bytes, count, duration } from '../kit/format.js'
import { errorState } from '../kit/states.js'

/** @param {NodeStatus} node */
const nearlyFull = ({ disk }) => disk.total > 0 && disk.free < Math.max(2 * disk.min_free, disk.total / 50)

/** @param {NodeStatus} node */
export function diskWarning(node) {
  const cure = 'Free some space, or purge, truncate or delete messages.'
  if (node.state === 'disk_full') {
    return errorState(`Publishes are refused: the disk has ${bytes(node.disk.free)} free, `
      + `and --min-free is ${bytes(node.disk.min_free)}. Consumers can go on. ${cure}`)
  }
  return nearlyFull(node) && errorState(`The disk has only ${bytes(node.disk.free)} free. ${cure}`)
}

/** @param {NodeStatus} node */
export function health(node) {
  const { disk, connections } = node
  const state = node.state === 'ok' ? badge('Healthy', 'good') : badge(node.state.replace('_', ' '), 'danger')
  return [
    figure('Node', [state, h('span', { class: 'muted' }, `up ${age(node.started)}`)]),
    figure('Disk', disk.total > 0 ? [meter(1 - disk.free / disk.total), `${bytes(disk.free)} free`] : 'unknown',
      nearlyFull(node) && 'danger'),
    figure('Data folder', bytes(disk.used)),
    figure('Memory', bytes(node.memory)),
    figure('Write and sync', duration(node.sync_ms || null)),
    figure('Connections',
      `${count(connections.http)} HTTP · ${count(connections.websocket)} WS · ${count(connections.nats)} NATS`
      + (connections.kafka > 0 ? ` · ${count(connections.kafka)} Kafka` : '')),
    figure('Version', h('span', { class: 'version', title: node.version }, node.version)),
  ]
}
