// Pause, resume, restart and remove. Each asks first, since the page is meant to be left open.

import { call, messageOf } from '../core/api.js';
import { h } from '../core/dom.js';
import { refreshFeeds } from '../core/feed.js';
import { redraw } from '../core/redraw.js';
import { announce, openDialog } from './dialog.js';
import { button } from './labels.js';

/**
 * @typedef {import('../model/connectors.js').Connector} Connector
 * @typedef {{verb: string, method: string, route: string, effect: string}} Action
 */

const PAUSE = { verb: 'Pause', method: 'PUT', route: '/pause', effect: 'It does nothing until it is resumed.' };
const RESUME = { verb: 'Resume', method: 'PUT', route: '/resume', effect: 'It goes on from where it stopped.' };
const RESTART = {
  verb: 'Restart',
  method: 'POST',
  route: '/restart?includeTasks=true',
  effect: 'The connector and all its tasks stop for a moment, and go on from where they were.',
};
const REMOVE = {
  verb: 'Remove',
  method: 'DELETE',
  route: '',
  effect: 'It stops, and its settings are deleted. What it has copied stays, and so do its offsets.',
};

/** @param {Connector} connector */
export function connectorActions({ name, path, isAtRest }) {
  return [isAtRest ? RESUME : PAUSE, RESTART, REMOVE].map((action) => actionButton(action, name, path));
}

/**
 * @param {Connector} connector
 * @param {number} task
 */
export function restartTask({ name, path }, task) {
  const effect = 'The task stops for a moment, and goes on from where it was.';
  return actionButton({ ...RESTART, route: '/restart', effect }, `task ${task} of ${name}`, `${path}/tasks/${task}`);
}

/**
 * @param {Action} action
 * @param {string} subject
 * @param {string} path
 */
function actionButton(action, subject, path) {
  return button(action.verb, () => confirm(action, subject, path), { 'aria-label': `${action.verb} ${subject}` });
}

/**
 * @param {Action} action
 * @param {string} subject
 * @param {string} path
 */
function confirm({ verb, method, route, effect }, subject, path) {
  let [isBusy, failure] = [false, ''];
  const act = async () => {
    if (isBusy) return;
    [isBusy, failure] = [true, ''];
    redraw();
    try {
      await call(method, path + route);
      announce(`Asked to ${verb.toLowerCase()} ${subject}.`);
      close();
    } catch (error) {
      failure = messageOf(error);
      // The dialog may have been closed while the request was under way.
      announce(`Could not ${verb.toLowerCase()} ${subject}: ${failure}`);
    }
    isBusy = false;
    refreshFeeds();
  };
  const close = openDialog(`${verb} ${subject}?`, () => [
    h('p', {}, effect),
    failure && h('p.fault', {}, failure),
    h(
      'div.buttons',
      {},
      button('Cancel', () => close()),
      h(
        'button.primary',
        { type: 'button', autofocus: method !== 'DELETE', 'aria-disabled': String(isBusy), onclick: act },
        verb,
      ),
    ),
  ]);
}
