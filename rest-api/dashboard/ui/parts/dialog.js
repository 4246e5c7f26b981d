// One modal dialog at a time, and the line that says how an action went.

import { h } from '../core/dom.js';
import { redraw } from '../core/redraw.js';

const SHOWN_MS = 6000;

/** @type {{title: string, view: () => import('../core/dom.js').Child, onClose?: () => void} | undefined} */
let current;
let announcement = { text: '', until: 0 };

const element = () => /** @type {HTMLDialogElement} */ (document.querySelector('dialog'));

export const isDialogOpen = () => element().open;

/**
 * @param {string} title
 * @param {() => import('../core/dom.js').Child} view
 * @param {() => void} [onClose]
 * @returns {() => void} Closes it, unless another has taken its place.
 */
export function openDialog(title, view, onClose) {
  current?.onClose?.();
  const opened = (current = { title, view, onClose });
  redraw();
  // After the drawing, so that the browser finds the field to focus.
  queueMicrotask(() => element().showModal());
  return () => current === opened && element().close();
}

/** @param {string} text */
export function announce(text) {
  announcement = { text, until: Date.now() + SHOWN_MS };
  redraw();
}

export function overlays() {
  const onclose = () => {
    if (isDialogOpen()) return;
    current?.onClose?.();
    current = undefined;
    redraw();
  };
  return [
    h(
      'dialog',
      { 'aria-labelledby': 'dialog-title', onclose },
      current && h('h2', { id: 'dialog-title' }, current.title),
      current?.view(),
    ),
    h('p.announcement', { role: 'status' }, Date.now() < announcement.until && announcement.text),
  ];
}
