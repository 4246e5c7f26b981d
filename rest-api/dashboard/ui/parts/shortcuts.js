// The keys that work on every page, and the list of them.

import { h } from '../core/dom.js';
import { currentRoute, go } from '../core/route.js';
import { switchTheme } from '../core/theme.js';
import { isDialogOpen, openDialog } from './dialog.js';
import { button } from './labels.js';

const HELP = [
  ['1 … 5', 'Go to a page'],
  ['/', 'Search; Enter then moves to the table'],
  ['↑ ↓ j k', 'Move in a table, also with Page Up, Page Down, Home and End'],
  ['Enter', 'Open a topic’s partitions'],
  ['t', 'Switch between light and dark'],
  ['Esc', 'Close a dialog, or clear the search'],
  ['?', 'Show this list'],
];

export function showHelp() {
  const close = openDialog('Keys', () => [
    h(
      'dl.keys',
      {},
      HELP.flatMap(([keys, effect]) => [h('dt', {}, h('kbd', {}, keys)), h('dd', {}, effect)]),
    ),
    h(
      'div.buttons',
      {},
      button('Close', () => close()),
    ),
  ]);
}

/** @param {string} selector */
const focus = (selector) => /** @type {HTMLElement | null} */ (document.querySelector(selector))?.focus();

/** @param {import('./frame.js').Page[]} pages */
export function listenForShortcuts(pages) {
  /** @type {Map<string, () => void>} */
  const anywhere = new Map([
    ['/', () => focus('#search')],
    ['t', switchTheme],
    ['?', showHelp],
  ]);
  pages.forEach(({ id }, index) => anywhere.set(String(index + 1), () => go({ page: id, flow: currentRoute().flow })));
  const inSearch = new Map(['Enter', 'ArrowDown'].map((key) => [key, () => focus('.grid')]));

  addEventListener('keydown', (event) => {
    const target = /** @type {Element} */ (event.target);
    if (event.ctrlKey || event.metaKey || event.altKey || isDialogOpen() || target.matches('select')) return;
    const action = (target.matches('input') ? inSearch : anywhere).get(event.key);
    if (!action) return;
    event.preventDefault();
    action();
  });
}

/** @type {WeakSet<Element>} */
const offered = new WeakSet();

/** Lets a new page, or its table, take the arrow keys at once, unless the user is busy with some other control. */
export function focusNewContent() {
  const content = /** @type {HTMLElement} */ (document.querySelector('.grid') ?? document.querySelector('main'));
  if (!offered.has(content) && document.activeElement?.matches('body, main')) content.focus();
  offered.add(content);
}
