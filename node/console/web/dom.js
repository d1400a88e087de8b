// Builds and updates elements. A string only ever becomes a text node or an attribute's value.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Children} Child */
/** @typedef {Child[]} Children */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */

/** @param {Child} child @returns {Node[]} */
function nodesOf(child) {
  if (Array.isArray(child)) return child.flatMap(nodesOf)
  if (child === false || child === null || child === undefined || child === '') return []
  return [child instanceof Node ? child : document.createTextNode(String(child))]
}

/** @template {Element} E @param {E} element @param {Attributes} attributes @param {Children} children */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') Object.assign(element, { [name]: value })
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? '' : String(value))
  }
  element.append(...nodesOf(children))
  return element
}

/**
 * Makes an HTML element. An attribute that is a function is a handler, such as onclick.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes} attributes @param {Children} children
 */
export const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children)

/** @param {keyof SVGElementTagNameMap} tag @param {Attributes} attributes @param {Children} children */
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children)

/** Replaces all that an element holds. @param {Element} parent @param {Children} children */
export const replace = (parent, ...children) => parent.replaceChildren(...nodesOf(children))

/**
 * Is like replace, but changes only what differs, so the focus, a selection and scrolling outlast a refresh.
 * Of the handlers it carries over only onclick.
 * @param {Element} parent @param {Children} children
 */
export function patch(parent, ...children) {
  const wanted = nodesOf(children)
  const present = [...parent.childNodes]
  wanted.forEach((fresh, at) => {
    const old = present[at]
    if (!old) parent.append(fresh)
    else if (old.nodeName !== fresh.nodeName) old.replaceWith(fresh)
    else if (old instanceof Element) patchElement(/** @type {HTMLElement} */ (old), /** @type {HTMLElement} */ (fresh))
    else if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue
  })
  for (const old of present.slice(wanted.length)) old.remove()
}

/** @param {HTMLElement} old @param {HTMLElement} fresh */
function patchElement(old, fresh) {
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name)
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value)
  old.onclick = fresh.onclick
  patch(old, [...fresh.childNodes])
}
