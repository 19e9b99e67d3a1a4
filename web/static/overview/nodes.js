/** @import { Cluster, ClusterNode } from '../api/types.js' */
import { watchCluster } from '../api/cluster.js'
import { h, render } from '../kit/dom.js'
import { badge, tally } from '../kit/figures.js'
import { icon } from '../kit/icons.js'

/** @type {Record<string, { tone: string, hint: string } | undefined>} */
const roles = {
  leader: { tone: 'good', hint: 'It takes all writes. The other nodes forward to it.' },
  follower: { tone: 'neutral', hint: 'It keeps a copy, and can take over.' },
  joining: { tone: 'strong', hint: 'It has yet to find the journal, or to catch up with it.' },
  restoring: { tone: 'strong', hint: 'It is copying the data of another node.' },
  down: { tone: 'danger', hint: 'The node that serves this page does not hear it.' },
}

/** @param {ClusterNode} node @param {Cluster} cluster */
function nodeTile({ name, role, lag, version, disk_full: diskFull }, cluster) {
  const lagHint = 'Messages of the replicated journal that it has yet to apply'
  return h('li', { class: 'node' },
    h('div', { class: 'node-head' },
      h('b', { title: name }, name),
      h('span', { title: roles[role]?.hint }, badge(role, roles[role]?.tone)),
      diskFull && badge('disk full', 'danger')),
    h('div', { class: 'node-facts' },
      role === 'down' ? h('span', {}, 'Not heard') : h('span', { title: lagHint }, 'Lag ', tally(lag)),
      name === cluster.node && h('span', {}, 'Serves this page'),
      version && h('span', { class: 'version', title: version }, version)))
}

/** @param {Cluster} cluster */
function quorumStatus({ nodes, size, leader }) {
  const up = nodes.filter(node => node.role !== 'down').length
  const atTheLimit = Boolean(leader) && up === Math.floor(size / 2) + 1
  return [
    badge(`${up} of ${size} up`, up < size ? 'danger' : 'good'),
    atTheLimit && h('span', { class: 'muted' }, 'The loss of one more would stop the cluster.'),
  ]
}

/** It takes no room on a server on its own. @param {AbortSignal} signal */
export function nodesPanel(signal) {
  const panel = h('section', { class: 'nodes card', 'aria-label': 'Nodes' })
  watchCluster(cluster => {
    panel.hidden = !cluster
    render(panel, cluster && [
      h('header', { class: 'card-head' }, h('h2', {}, icon('nodes'), 'Nodes'), quorumStatus(cluster)),
      h('ul', {}, cluster.nodes.map(node => nodeTile(node, cluster))),
    ])
  }, signal)
  return panel
}
