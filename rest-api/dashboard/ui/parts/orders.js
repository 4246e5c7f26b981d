// A flow's buttons for orders, and those that it was recently given.

import { h } from '../core/dom.js';
import { age } from '../core/format.js';
import { FollowedOrder } from '../model/order.js';
import { watchOrders } from '../model/readiness.js';
import { openDialog } from './dialog.js';
import { button } from './labels.js';
import { COMMANDS, given, openOrdering, outcome } from './ordering.js';
import { orderState } from './report.js';

/** @typedef {import('../model/flows.js').Flow} Flow */

const LISTED = 5;

/** @param {Flow} flow */
export function orderButtons(flow) {
  const buttons = Object.entries(COMMANDS).map(([command, { verb }]) =>
    button(`${verb}…`, () => openOrdering(flow, command), { 'data-order': command }),
  );
  return h('div.commands', {}, buttons);
}

/**
 * @param {Flow} flow
 * @param {import('../model/site.js').Site} site
 */
export function recentOrders(flow, { now, mayWrite }) {
  const { orders = [], trouble } = watchOrders(flow);
  const line = (/** @type {Api.Order} */ order) => {
    const { id, command, caller, at, state } = order;
    const mayRepeat = mayWrite && command in COMMANDS && ['abandoned', 'failed', 'incomplete'].includes(state);
    return h(
      'div.order',
      { key: id, 'data-old': Boolean(trouble) },
      h(
        'p.state',
        {},
        h('strong', {}, command),
        orderState(order),
        h('span.muted', {}, `${age(now - at)} ago, by ${caller}`),
      ),
      h(
        'span.actions',
        {},
        mayRepeat &&
          button('Send again…', () => openOrdering(flow, command, order), { key: 'again', 'data-order': 'again' }),
        button('Report', () => showOrder(flow, order), { key: 'report' }),
      ),
    );
  };
  if (orders.length === 0 && !trouble) return false;
  return h(
    'div.orders',
    {},
    h('h3.label', {}, 'Recent orders'),
    trouble && h('p.muted', {}, `They cannot be read now: ${trouble}`),
    orders.slice(0, LISTED).map(line),
  );
}

/**
 * @param {Flow} flow
 * @param {Api.Order} order
 */
function showOrder({ mountPath }, { id, command, options }) {
  const followed = new FollowedOrder(mountPath, id);
  const view = () =>
    h(
      'form',
      {},
      h('p.wide.muted', {}, `${command}: ${given(options)}`),
      outcome(followed),
      h(
        'div.buttons',
        {},
        button('Close', () => close()),
      ),
    );
  const close = openDialog(`Order ${id}`, view, () => followed.stopFollowing());
  followed.follow();
}
