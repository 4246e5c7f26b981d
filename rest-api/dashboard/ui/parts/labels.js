// The small things that every page shows alike.

import { h } from '../core/dom.js';
import { toneOf } from '../model/states.js';

/**
 * A dot and a word, so that colour alone never carries the news.
 * @param {string} state
 */
export const badge = (state, text = state) => h('span.badge', { 'data-tone': toneOf(state) }, text);

export const twoWayTag = () => h('span.tag', { title: 'Mirrored both ways under one name' }, '⇄ two-way');

/** @param {string} flowId */
export const flowName = (flowId) => flowId.replace('->', ' → ');

/** @param {...import('../core/dom.js').Child} words */
export const nothing = (...words) => h('p.nothing', {}, ...words);

/** @param {string} text */
export const notice = (text) => h('p.notice', { 'data-tone': 'warn' }, text);

/**
 * @param {string} label
 * @param {() => void} onclick
 * @param {import('../core/dom.js').Props} props
 */
export const button = (label, onclick, props = {}) => h('button', { type: 'button', onclick, ...props }, label);

/** @param {[string, string | null | undefined][]} entries Those with no value are left out. */
export function facts(entries) {
  const known = entries.filter(([, value]) => value);
  return h(
    'dl.facts',
    {},
    known.map(([name, value]) => h('div', { key: name }, h('dt', {}, name), h('dd', {}, value))),
  );
}

/**
 * For a few rows. Many go in a `Grid`.
 * @param {string[]} titles
 * @param {import('../core/dom.js').Markup[]} rows
 */
export function table(titles, rows) {
  const head = h(
    'thead',
    {},
    h(
      'tr',
      {},
      titles.map((title) => h('th', { scope: 'col' }, title)),
    ),
  );
  return h('table', {}, head, h('tbody', {}, rows));
}
