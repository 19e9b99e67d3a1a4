import { svg } from './dom.js'

// Strokes on a grid of 16.
const paths = {
  log: 'M1.5 5h13v6h-13zM5 5v6M8 5v6M11 5v6',
  queue: 'M2.7 6.3a1.7 1.7 0 1 0 .01 0M8 6.3a1.7 1.7 0 1 0 .01 0M13.3 6.3a1.7 1.7 0 1 0 .01 0',
  exchange: 'M1.5 8H6l3-4.5h5.5M6 8l3 4.5h5.5M6 8h8.5',
  feed: 'M1.5 4.5h4v7h-4zM5.5 8h9M11.5 5l3 3-3 3',
  subject: 'M8 8h.01M5.2 5.2a4 4 0 0 0 0 5.6M10.8 5.2a4 4 0 0 1 0 5.6M3 3a7 7 0 0 0 0 10M13 3a7 7 0 0 1 0 10',
  transaction: 'M3.5 7.5h9v6h-9zM5.5 7.5V5a2.5 2.5 0 0 1 5 0v2.5',
  overview: 'M2 2.5h5v5H2zM9 2.5h5v3H9zM9 7.5h5v6H9zM2 9.5h5v4H2z',
  compare: 'M8 1.5v13M2 4.5h3.5v7H2zM10.5 4.5H14v7h-3.5z',
  nodes: 'M6 2h4v4H6zM1.5 10h4v4h-4zM10.5 10h4v4h-4zM6.5 6l-3 4M9.5 6l3 4M5.5 12h5',
  search: 'M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zM10.5 10.5 14 14',
  plus: 'M8 3v10M3 8h10',
  close: 'M4 4l8 8M12 4l-8 8',
  check: 'M3 8.5 6.5 12 13 4.5',
  arrow: 'M2.5 8h11M9.5 4l4 4-4 4',
  chevron: 'M6 3.5 10.5 8 6 12.5',
  play: 'M4.5 3v10l8-5z',
  pause: 'M5.5 3v10M10.5 3v10',
  replay: 'M2.5 2.5V6H6M2.8 6A5.5 5.5 0 1 1 2.7 9.5',
  send: 'M14 2 2 6.5l5 2.5 2.5 5zM14 2 7 9',
  edit: 'M2.5 13.5l.7-3.2 7.8-7.8 2.5 2.5-7.8 7.8z',
  trash: 'M2.5 4.5h11M6 4.5v-2h4v2M4 4.5l.6 9h6.8l.6-9',
  copy: 'M5.5 5.5h8v8h-8zM10.5 3v-.5h-8v8H3',
  download: 'M8 2v8M4.5 7 8 10.5 11.5 7M2.5 13.5h11',
  terminal: 'M2.5 4l4 4-4 4M8.5 12h5',
  warning: 'M8 2 1.5 13.5h13zM8 6.5v3M8 11.5h.01',
  key: 'M5 8a2.8 2.8 0 1 0 0 5.6A2.8 2.8 0 0 0 5 8zM7 8.8 13.5 2.5M11.5 4.5l2 2',
  system: 'M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM8 2v12M8 5h4.5M8 8h6M8 11h4.5',
  light: 'M8 5.2a2.8 2.8 0 1 0 0 5.6 2.8 2.8 0 0 0 0-5.6z'
    + 'M8 1v1.5M8 13.5V15M1 8h1.5M13.5 8H15M3 3l1 1M12 12l1 1M3 13l1-1M12 4l1-1',
  dark: 'M13.5 9.5a5.7 5.7 0 0 1-7-7 5.8 5.8 0 1 0 7 7z',
}

/** @typedef {keyof typeof paths} IconName */

/** @param {IconName} name */
export function icon(name) {
  return svg('svg', { class: `icon icon-${name}`, viewBox: '0 0 16 16', 'aria-hidden': 'true' },
    svg('path', { d: paths[name] }))
}
