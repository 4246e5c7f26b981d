// Brings the page in line with a description of it. A string only ever becomes a text node, and an element that is
// still wanted is kept, with its focus, its scroll position and the selection in it.

/**
 * `key` tells siblings apart, `style` is an object, `on…` are handlers, and the rest are attributes.
 * @typedef {Record<string, any>} Props
 * @typedef {{selector: string, props: Props, children: Child[]}} Markup
 * @typedef {Markup | string | false | null | undefined} Single
 * @typedef {Single | Single[]} Child
 */

const SVG_TAGS = new Set(['svg', 'path']);

/** @type {WeakMap<Node, {key: string, props: Props}>} */
const drawn = new WeakMap();

/**
 * @param {string} selector A tag and its classes, as in `div.card.wide`.
 * @param {Props} props
 * @param {...Child} children
 * @returns {Markup}
 */
export function h(selector, props = {}, ...children) {
  return { selector, props, children };
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
export function render(parent, children) {
  const wanted = byKey(children);
  /** @type {Map<string, ChildNode>} */
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const key = drawn.get(node)?.key;
    if (key !== undefined && wanted.has(key)) kept.set(key, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [key, child] of wanted) {
    const node = kept.get(key) ?? create(child);
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
    if (typeof child !== 'string') update(/** @type {HTMLElement} */ (node), child);
    else if (node.nodeValue !== child) node.nodeValue = child;
    drawn.set(node, { key, props: typeof child === 'string' ? {} : child.props });
  }
}

/** @param {Child[]} children */
function byKey(children) {
  /** @type {Map<string, Markup | string>} */
  const keyed = new Map();
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const child of children.flat()) {
    if (!child) continue;
    const kind = typeof child === 'string' ? '' : `${child.selector} ${child.props.key ?? ''}`;
    const count = counts.get(kind) ?? 0;
    counts.set(kind, count + 1);
    keyed.set(`${count} ${kind}`, child);
  }
  return keyed;
}

/** @param {Markup | string} child */
function create(child) {
  if (typeof child === 'string') return document.createTextNode('');
  const [tag = 'div', ...classes] = child.selector.split('.');
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS('http://www.w3.org/2000/svg', tag)
    : document.createElement(tag);
  element.classList.add(...classes);
  return element;
}

/**
 * @param {HTMLElement} element
 * @param {Markup} markup
 */
function update(element, { props, children }) {
  const before = drawn.get(element)?.props ?? {};
  for (const name of Object.keys({ ...before, ...props })) {
    const value = props[name];
    if (value === before[name] || name === 'key' || name === 'value') continue;
    if (name.startsWith('on')) Reflect.set(element, name, value);
    else if (name === 'style') Object.assign(element.style, value);
    else if (value === false || value === null || value === undefined) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? '' : value);
  }
  render(element, children);
  // Last, since a list can take only a value that it has an option for.
  if ('value' in props && Reflect.get(element, 'value') !== props.value) Reflect.set(element, 'value', props.value);
}

/**
 * The text in the field that `event` came from.
 * @param {Event} event
 */
export function valueOf(event) {
  return /** @type {HTMLInputElement} */ (event.currentTarget).value;
}
