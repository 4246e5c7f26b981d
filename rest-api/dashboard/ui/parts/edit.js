// Shows a connector's settings and, where access allows, changes them.

import { call, messageOf } from '../core/api.js';
import { h, valueOf } from '../core/dom.js';
import { refreshFeeds } from '../core/feed.js';
import { redraw } from '../core/redraw.js';
import { editableText, HIDDEN, patchBetween } from '../model/editing.js';
import { announce, openDialog } from './dialog.js';
import { button } from './labels.js';

/**
 * @param {import('../model/connectors.js').Connector} connector
 * @param {boolean} mayWrite
 */
export function settingsButton(connector, mayWrite) {
  const verb = mayWrite ? 'Edit' : 'Settings';
  return button(verb, () => openSettings(connector, mayWrite), { 'aria-label': `${verb} ${connector.name}` });
}

/**
 * @param {import('../model/connectors.js').Connector} connector
 * @param {boolean} mayWrite
 */
function openSettings({ name, path, config, isFromFile }, mayWrite) {
  const before = editableText(config);
  let [text, failure, isBusy] = [before, '', false];
  const onsubmit = async (/** @type {Event} */ event) => {
    event.preventDefault();
    if (isBusy) return;
    [isBusy, failure] = [true, ''];
    redraw();
    try {
      const patch = patchBetween(before, text);
      const isChanged = Object.keys(patch).length > 0;
      if (isChanged) await call('PATCH', `${path}/config`, patch);
      announce(isChanged ? `Saved ${name}.` : 'Nothing was changed.');
      close();
    } catch (error) {
      failure = messageOf(error);
      // The dialog may have been closed while the request was under way.
      announce(`Could not save ${name}: ${failure}`);
    }
    isBusy = false;
    refreshFeeds();
  };
  const oninput = (/** @type {Event} */ event) => {
    text = valueOf(event);
    redraw();
  };
  const close = openDialog(`Settings of ${name}`, () =>
    h(
      'form',
      { onsubmit, spellcheck: 'false' },
      h('textarea.wide', { 'aria-label': 'Settings', rows: 18, readonly: !mayWrite || isBusy, value: text, oninput }),
      mayWrite && h('p.wide.muted', {}, `A value that reads ${HIDDEN} is kept unless you replace it.`),
      mayWrite && isFromFile && h('p.wide.muted', {}, 'Change the mirror’s file too, or it will undo this.'),
      failure && h('p.wide.fault', { role: 'alert' }, failure),
      h(
        'div.buttons',
        {},
        button(mayWrite && !isBusy ? 'Cancel' : 'Close', () => close()),
        mayWrite && h('button.primary', { type: 'submit', 'aria-disabled': String(isBusy) }, 'Save'),
      ),
    ),
  );
}
