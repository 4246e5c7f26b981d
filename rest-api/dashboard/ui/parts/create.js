// The form for a whole flow or one connector. It is tried on the clusters, and each error goes beside its field.

import { call, messageOf } from '../core/api.js';
import { h, valueOf } from '../core/dom.js';
import { refreshFeeds } from '../core/feed.js';
import { count, counted } from '../core/format.js';
import { redraw } from '../core/redraw.js';
import { CLASS, SIDES, configsOf } from '../model/draft.js';
import { CLASSES, clusterFields, flowFields, settingsOf } from '../model/fields.js';
import { parseSettings } from '../model/settings.js';
import { trySettings } from '../model/trial.js';
import { announce, isDialogOpen, openDialog } from './dialog.js';
import { button, twoWayTag } from './labels.js';

/** @typedef {import('../model/fields.js').Field} Field */

const MORE = 'more';
const MOUNT = 'mount';
const NO_OUTCOME = { text: '', tone: 'quiet' };

/** @param {import('../model/site.js').Cluster[]} clusters */
export const createButton = (clusters) => button('New flow', () => new Form(clusters.map(({ mount }) => mount)));

class Form {
  #values = new Map([[CLASS, CLASSES[0]?.[0] ?? '']]);
  /** @type {{field: string, message: string, isError: boolean}[]} */
  #notes = [];
  /** @type {Api.Preview | undefined} Of the values as they stand. */
  #preview;
  #outcome = NO_OUTCOME;
  #isBusy = false;
  /** Grows with each edit, and when the form closes. An answer about an earlier version is dropped. */
  #version = 0;
  /** @type {Set<string>} The paths of those that it has created, which a second try must not take for others’. */
  #created = new Set();
  #mounts;
  #close;

  /** @param {import('../model/mount.js').Mount[]} mounts */
  constructor(mounts) {
    this.#mounts = mounts;
    this.#values.set(MOUNT, mounts[0]?.path ?? '');
    this.#close = openDialog(
      'New flow or connector',
      () => this.#view(),
      () => this.#version++,
    );
  }

  #view() {
    const onsubmit = (/** @type {Event} */ event) => {
      event.preventDefault();
      this.#act(() => this.#try(true));
    };
    /** @type {[string, string][]} */
    const flows = this.#mounts.flatMap(({ path, flow }) => (flow ? [[path, `${flow.source} → ${flow.target}`]] : []));
    const cluster = (/** @type {string} */ side) =>
      h(
        'fieldset',
        { key: side },
        h('legend', {}, side),
        clusterFields(side, this.#values).map((field) => this.#field(field)),
      );
    const hint = 'key=value on each line, or a connector’s JSON. These override the fields above.';
    const busy = { 'aria-disabled': String(this.#isBusy) };
    const createAnyway = () =>
      this.#act(() => this.#create(this.#mount, configsOf(settingsOf(this.#values, this.#more()))));
    return h(
      'form',
      { onsubmit, autocomplete: 'off', spellcheck: 'false' },
      this.#field({ key: 'name', label: 'Name', props: { autofocus: true } }),
      this.#field({ key: CLASS, label: 'Kind', options: CLASSES }),
      SIDES.map(cluster),
      flowFields(this.#values).map((field) => this.#field(field)),
      flows.length > 0 && this.#field({ key: MOUNT, label: 'Run in the flow', options: flows }),
      this.#field({ key: MORE, label: 'More settings', hint, props: { rows: 3 } }),
      this.#preview && topicList(this.#preview),
      h('p.outcome', { role: 'alert', 'data-tone': this.#outcome.tone }, this.#outcome.text),
      h(
        'div.buttons',
        {},
        button('Cancel', () => this.#close()),
        Boolean(this.#preview?.errors.length) && button('Create anyway', createAnyway, { key: 'anyway', ...busy }),
        button('Try', () => this.#act(() => this.#try(false)), { key: 'try', name: 'try', ...busy }),
        h('button.primary', { type: 'submit', ...busy }, 'Create'),
      ),
    );
  }

  /** @param {Field} field */
  #field({ key, label, hint, options, props }) {
    const notes = this.#notes.filter(({ field }) => field === key);
    const oninput = (/** @type {Event} */ event) => {
      this.#values.set(key, valueOf(event));
      this.#version++;
      this.#notes = this.#notes.filter(({ field }) => field !== key);
      [this.#preview, this.#outcome] = [undefined, NO_OUTCOME];
      redraw();
    };
    const value = this.#values.get(key) ?? '';
    const isInvalid = notes.some(({ isError }) => isError);
    return h(
      key === MORE ? 'label.wide' : 'label',
      { key },
      h('span.label', {}, label),
      h(
        key === MORE ? 'textarea' : options ? 'select' : 'input',
        { name: key, value, placeholder: hint, 'aria-invalid': String(isInvalid), oninput, ...props },
        options?.map(([value, text]) => h('option', { value }, text)),
      ),
      notes.map(({ message, isError }) => h(isError ? 'span.fault' : 'span.warning', {}, message)),
    );
  }

  get #mount() {
    return this.#values.get(MOUNT) ?? '';
  }

  #more() {
    return parseSettings(this.#values.get(MORE) ?? '');
  }

  /** @param {() => Promise<void>} work */
  async #act(work) {
    if (this.#isBusy) return;
    this.#isBusy = true;
    try {
      await work();
    } catch (error) {
      this.#outcome = { text: messageOf(error), tone: 'bad' };
    }
    this.#isBusy = false;
    redraw();
  }

  /** @param {boolean} toCreate */
  async #try(toCreate) {
    const [version, mount] = [this.#version, this.#mount];
    let more;
    try {
      more = this.#more();
    } catch (error) {
      return this.#show({ errors: [[MORE, messageOf(error)]], warnings: [] }, new Map());
    }
    const settings = settingsOf(this.#values, more);
    [this.#preview, this.#outcome] = [undefined, { text: 'Trying the clusters…', tone: 'quiet' }];
    redraw();
    const trial = await trySettings(mount, settings, (name) => this.#created.has(pathOf(mount, name)));
    if (version !== this.#version || !isDialogOpen()) return;
    // A warning is shown once before it is passed over.
    const isSeen = trial.warnings.every(([, message]) => this.#notes.some((note) => note.message === message));
    this.#show(trial, more);
    if (toCreate && trial.errors.length === 0 && isSeen) await this.#create(mount, configsOf(settings));
  }

  /**
   * @param {import('../model/trial.js').Trial} trial
   * @param {Map<string, string>} more
   */
  #show({ errors, warnings, preview }, more) {
    const fields = [...SIDES.flatMap((side) => clusterFields(side, this.#values)), ...flowFields(this.#values)];
    const keys = ['name', CLASS, ...fields.map(({ key }) => key)];
    const notes = [...errors, ...warnings].map(([key, message], index) => {
      return { field: keys.includes(key) && !more.has(key) ? key : MORE, message, isError: index < errors.length };
    });
    this.#notes = [...new Map(notes.map((note) => [`${note.field} ${note.message}`, note])).values()];
    this.#preview = preview;
    if (errors.length > 0) this.#outcome = { text: 'Some settings need a change.', tone: 'bad' };
    else if (warnings.length > 0)
      this.#outcome = { text: 'Read the warnings above before you create it.', tone: 'warn' };
    else this.#outcome = { text: 'The settings are valid, and the clusters take the logins.', tone: 'good' };
    redraw();
    // On a small screen the first of them may be far above the buttons.
    queueMicrotask(() => document.querySelector('dialog :is(.fault, .warning)')?.scrollIntoView({ block: 'center' }));
  }

  /**
   * @param {string} mount
   * @param {Record<string, string>[]} configs
   */
  async #create(mount, configs) {
    const names = [];
    for (const config of configs) {
      const path = pathOf(mount, config.name ?? '');
      try {
        if (this.#created.has(path)) await call('PUT', `${path}/config`, config);
        else await call('POST', `${mount}/connectors`, { name: config.name, config });
      } catch (error) {
        const done = names.length ? `Created ${names.join(', ')}. ` : '';
        const text = `${done}Could not create ${config.name}: ${messageOf(error)}`;
        // The dialog may have been closed while the request was under way.
        announce(text);
        throw new Error(text, { cause: error });
      }
      this.#created.add(path);
      names.push(config.name);
    }
    announce(`Created ${names.join(', ')}.`);
    this.#close();
    refreshFeeds();
  }
}

/** @param {Api.Preview} preview */
function topicList({ topic_count: total, topics }) {
  const line = (/** @type {Api.PreviewedTopic} */ { topic, target_topic: copy, two_way: isTwoWay }) =>
    h('li', {}, topic, h('span.muted', {}, ` → ${copy ?? 'a topic chosen for each record'} `), isTwoWay && twoWayTag());
  const unlisted = (total ?? 0) - topics.length;
  return (
    topics.length > 0 &&
    h(
      'div.wide.preview',
      {},
      h('span.label', {}, `It would mirror ${counted(total ?? 0, 'topic')}`),
      h('ul', { tabindex: 0 }, topics.map(line), unlisted > 0 && h('li.muted', {}, `and ${count(unlisted)} more`)),
    )
  );
}

/**
 * @param {string} mount
 * @param {string} name
 */
const pathOf = (mount, name) => `${mount}/connectors/${encodeURIComponent(name)}`;
