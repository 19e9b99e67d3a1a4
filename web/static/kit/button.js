import { h } from './dom.js'
import { icon } from './icons.js'
import { toast } from './toast.js'

/**
 * A button with a reason to be off stays within reach of the keyboard, and gives that reason when it is pressed.
 * @param {string} label Only a tooltip if the look is "square".
 * @param {() => unknown} action
 * @param {{ glyph?: import('./icons.js').IconName, look?: string, off?: string | false }} [options]
 */
export function button(label, action, { glyph, look = '', off } = {}) {
  const bare = look.includes('square')
  return h('button', {
    type: 'button',
    class: `button ${look}`,
    title: off || (bare && label),
    'aria-label': bare && label,
    'aria-disabled': off ? 'true' : null,
    onclick: () => (off ? toast(off) : action()),
  }, glyph && icon(glyph), !bare && label)
}

/**
 * @param {[value: string, label: import('./dom.js').Child][]} choices
 * @param {string} chosen
 * @param {(value: string) => void} choose
 */
export function choiceButtons(choices, chosen, choose) {
  return choices.map(([value, label]) =>
    h('button', { type: 'button', 'aria-pressed': String(value === chosen), onclick: () => choose(value) }, label))
}
