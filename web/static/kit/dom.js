// Builds nodes. A string always becomes text, never markup.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | (Leaf | Leaf[])[]} Child */
/**
 * Attributes by name. A function is a listener ("onclick"), true is a bare attribute, and false or null is none.
 * The policy forbids a style attribute, so "style" is an object of CSS properties.
 * @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown) | Record<string, string>>} Attributes
 */

/**
 * @template {HTMLElement | SVGElement} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value == null) continue
    if (typeof value === 'function') element.addEventListener(name.slice(2), value)
    else if (typeof value === 'object') Object.entries(value).forEach(([property, text]) => element.style.setProperty(property, text))
    else element.setAttribute(name, value === true ? '' : String(value))
  }
  fill(element, ...children)
  return element
}

/**
 * Replaces an element's children.
 * @param {Element} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(2).flatMap(child => (child === false || child == null ? [] : [child instanceof Node ? child : String(child)])))
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} [attributes]
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return build(document.createElement(tag), attributes, children)
}

/**
 * @template {keyof SVGElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} [attributes]
 * @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return build(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children)
}

/**
 * Leaves text that is already right alone, so that a selection in it survives a refresh.
 * @param {Node} node
 * @param {string} text
 */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text
}

/**
 * @template T
 * @typedef {{ element: Element, update?: (item: T) => void }} Row
 */

/**
 * Returns a function that makes a parent's children match a list. An item keeps its element, and so its focus.
 * @template T
 * @param {Element} parent
 * @param {(item: T) => string | number} keyOf
 * @param {(item: T) => Row<T>} create
 * @returns {(items: T[]) => void}
 */
export function keyedList(parent, keyOf, create) {
  /** @type {Map<string | number, Row<T>>} */
  let rows = new Map()
  return items => {
    const focused = document.activeElement
    const before = rows
    rows = new Map()
    for (const item of items) {
      const row = before.get(keyOf(item)) ?? create(item)
      row.update?.(item)
      rows.set(keyOf(item), row)
    }
    for (const [key, row] of before) if (!rows.has(key)) row.element.remove()
    let place = parent.firstChild
    for (const { element } of rows.values()) {
      if (element === place) place = place.nextSibling
      else parent.insertBefore(element, place)
    }
    if (focused instanceof HTMLElement && focused !== document.activeElement && parent.contains(focused)) focused.focus({ preventScroll: true })
  }
}
