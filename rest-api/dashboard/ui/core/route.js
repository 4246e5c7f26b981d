// The page and the place in it live in the address, so that a view can be bookmarked or sent to someone.

import { redraw } from './redraw.js';

/** @typedef {{page: string, flow: string, topic: string, search: string, sort: string, row: string}} Route */

/** @returns {Route} */
export function currentRoute() {
  const [page = '', ...query] = location.hash.slice(1).split('?');
  const parameters = new URLSearchParams(query.join('?'));
  const of = (/** @type {string} */ name) => parameters.get(name) ?? '';
  return { page, flow: of('flow'), topic: of('topic'), search: of('search'), sort: of('sort'), row: of('row') };
}

/** @param {Partial<Route>} route */
export function link({ page = '', ...rest }) {
  const query = new URLSearchParams(Object.entries(rest).filter(([, value]) => value)).toString();
  return `#${page}${query && '?'}${query}`;
}

/** @param {Partial<Route>} route */
export function go(route) {
  location.hash = link(route);
}

/**
 * Changes the view without a new entry in the browser's history.
 * @param {Partial<Route>} change
 */
export function adjust(change) {
  // A navigation would move the focus to the table whose id is the page's.
  history.replaceState(null, '', location.href.split('#')[0] + link({ ...currentRoute(), ...change }));
  redraw();
}
