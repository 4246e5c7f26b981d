// The page, the flow and the search live in the address, so that a view can be bookmarked or sent to someone.

import { redraw } from './redraw.js';

/** @typedef {{page: string, flow: string, topic: string, search: string}} Route */

/** @returns {Route} */
export function currentRoute() {
  const [page = '', ...query] = location.hash.slice(1).split('?');
  const parameters = new URLSearchParams(query.join('?'));
  const [flow = '', topic = '', search = ''] = ['flow', 'topic', 'search'].map((name) => parameters.get(name) ?? '');
  return { page, flow, topic, search };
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
  location.replace(link({ ...currentRoute(), ...change }));
  redraw();
}
