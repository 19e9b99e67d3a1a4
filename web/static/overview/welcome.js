// What an empty server shows.
import { identity } from '../api/access.js'
import { curl } from '../api/curl.js'
import { createButton } from '../actions/edit.js'
import { button } from '../kit/button.js'
import { copy } from '../kit/clipboard.js'
import { h } from '../kit/dom.js'
import { icon } from '../kit/icons.js'

/** @param {'log' | 'queue'} mode @param {string} name @param {string} title @param {string} text */
function choice(mode, name, title, text) {
  const commands = [
    curl({ op: `${mode}s.put`, fields: { name } }),
    curl({ op: `${mode}s.publish`, fields: { name, message: { text: 'hello' } } }),
  ].join('\n')
  return h('section', { class: `card mode ${mode}` },
    h('div', { class: 'card-body stack' },
      h('div', {}, h('h2', {}, icon(mode), title), h('p', {}, text)),
      h('pre', {}, commands),
      h('div', { class: 'row' },
        createButton(mode),
        button('Copy the commands', () => copy(commands, 'the commands'), { glyph: 'terminal', look: 'quiet' }))))
}

export function welcome() {
  return h('div', { class: 'welcome stack', hidden: true },
    h('section', { class: 'card hero' },
      h('img', { src: 'ui/icon.svg', alt: '', width: 44, height: 44 }),
      h('h2', {}, identity().admin ? 'No logs or queues yet' : 'This token can see no logs or queues'),
      h('p', {}, 'Tandem has both. To see how they differ, send one stream through each, '
        + 'then crash a consumer or replay the past.'),
      h('a', { class: 'button primary', href: '#/compare' }, 'Compare them live', icon('arrow')),
      h('p', { class: 'muted' },
        'Or run ', h('code', {}, 'tandem demo'), ' for a throwaway server with traffic on it.')),
    h('div', { class: 'modes' },
      choice('log', 'orders', 'Start with a log',
        'It keeps messages in order, and reading removes nothing. For events, audit trails and replay.'),
      choice('queue', 'jobs', 'Start with a queue',
        'It hands each message to one worker, and retries until it is acked. For jobs and commands.')))
}
