// Builds nodes. A string always becomes text, never markup.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | (Leaf | Leaf[])[]} Child */
/** @typedef {string | number | boolean | null | undefined} Scalar */
/**
 * Attributes by name. A function is a listener ("onclick"), true is a bare attribute, and false or null is none.
 * The policy forbids a style attribute, so "style" is an object of CSS properties.
 * @typedef {Record<string, Scalar | ((event: any) => unknown) | Record<string, string>>} Attributes
 */

/** Listeners are looked up at each event, so that render can swap them. @type {WeakMap<EventTarget, Attributes>} */
const described = new WeakMap()

/** @this {EventTarget} @param {Event} event */
function dispatch(event) {
  const listener = described.get(this)?.[`on${event.type}`]
  if (typeof listener === 'function') listener.call(this, event)
}

/** @param {Element} element @param {Attributes} attributes */
function listen(element, attributes) {
  described.set(element, attributes)
  for (const name in attributes) {
    if (typeof attributes[name] === 'function') element.addEventListener(name.slice(2), dispatch)
  }
}

/**
 * @template {HTMLElement | SVGElement} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value == null || typeof value === 'function') continue
    if (typeof value === 'object') {
      for (const [property, text] of Object.entries(value)) element.style.setProperty(property, text)
    } else {
      element.setAttribute(name, value === true ? '' : String(value))
    }
  }
  listen(element, attributes)
  fill(element, ...children)
  return element
}

/**
 * Replaces an element's children.
 * @param {Element} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  const present = children.flat(2).filter(child => child !== false && child != null)
  element.replaceChildren(...present.map(child => (child instanceof Node ? child : String(child))))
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
 * Like fill, for what is drawn again and again: it changes only what differs, so focus, selection and scrolling stay.
 * The children must be newly built, and hold no state of their own such as a field's text.
 * @param {Element} element
 * @param {Child[]} children
 */
export function render(element, ...children) {
  matchChildren(element, h('div', {}, ...children))
}

/** @param {Element} element @param {Element} model */
function matchChildren(element, model) {
  const wanted = [...model.childNodes]
  while (element.childNodes.length > wanted.length) element.lastChild?.remove()
  wanted.forEach((node, i) => {
    const present = element.childNodes[i]
    if (!present) element.append(node)
    else if (present.nodeName !== node.nodeName) present.replaceWith(node)
    else if (present instanceof Text) setText(present, node.textContent ?? '')
    else match(/** @type {HTMLElement} */ (present), /** @type {HTMLElement} */ (node))
  })
}

/** @param {HTMLElement} element @param {HTMLElement} model */
function match(element, model) {
  for (const name of element.getAttributeNames()) if (!model.hasAttribute(name)) element.removeAttribute(name)
  for (const { name, value } of model.attributes) {
    if (element.getAttribute(name) === value) continue
    if (name === 'style') element.style.cssText = model.style.cssText
    else element.setAttribute(name, value)
  }
  listen(element, described.get(model) ?? {})
  matchChildren(element, model)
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
    const lostFocus = focused instanceof HTMLElement && focused !== document.activeElement && parent.contains(focused)
    if (lostFocus) focused.focus({ preventScroll: true })
  }
}
