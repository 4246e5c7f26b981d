// The form for a whole flow or one connector. The worker validates it, and each error goes beside its field.

import { call, get, messageOf } from '../core/api.js';
import { h, valueOf } from '../core/dom.js';
import { refreshFeeds } from '../core/feed.js';
import { redraw } from '../core/redraw.js';
import { roleOf } from '../model/connectors.js';
import { CLASS, WHOLE_FLOW, classOf, configsOf, faultsOf } from '../model/draft.js';
import { parseSettings } from '../model/settings.js';
import { announce, isDialogOpen, openDialog } from './dialog.js';
import { button } from './labels.js';

/** @typedef {{key: string, label: string, hint?: string, roles?: string[], options?: [string, string][]}} Field */

const MORE = 'more';
const MOUNT = 'mount';

/** @type {[string, string][]} */
const CLASSES = [
  [WHOLE_FLOW, 'Whole flow: all three below'],
  [classOf('Source'), 'Source: copies topics'],
  [classOf('Checkpoint'), 'Checkpoint: translates groups'],
  [classOf('Heartbeat'), 'Heartbeat: emits heartbeats'],
];

/** @type {Field[]} */
const FIELDS = [
  { key: 'source.cluster.alias', label: 'Source alias' },
  { key: 'source.cluster.bootstrap.servers', label: 'Source brokers', hint: 'host:9092' },
  { key: 'target.cluster.alias', label: 'Target alias' },
  { key: 'target.cluster.bootstrap.servers', label: 'Target brokers', hint: 'host:9092' },
  { key: 'topics', label: 'Topics', hint: '.*', roles: [WHOLE_FLOW, 'source', 'checkpoint'] },
  { key: 'groups', label: 'Groups', hint: '.*', roles: [WHOLE_FLOW, 'checkpoint'] },
  {
    key: 'sync.group.offsets.enabled',
    label: 'Commit for the groups on the target',
    roles: [WHOLE_FLOW, 'checkpoint'],
    options: [
      ['', 'Only at a failover'],
      ['true', 'All the time'],
    ],
  },
];

/** @param {import('../model/site.js').Cluster[]} clusters */
export const createButton = (clusters) => button('New flow', () => new Form(clusters.map(({ mount }) => mount)));

class Form {
  #values = new Map([[CLASS, CLASSES[0]?.[0] ?? '']]);
  /** @type {Map<string, string[]>} By field. */
  #errors = new Map();
  #outcome = { text: '', isGood: false };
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

  #fields() {
    const role = roleOf(this.#values.get(CLASS) ?? '');
    return FIELDS.filter(({ roles }) => roles?.includes(role) ?? true);
  }

  #view() {
    const onsubmit = (/** @type {Event} */ event) => {
      event.preventDefault();
      this.#send(true);
    };
    /** @type {[string, string][]} */
    const flows = this.#mounts.flatMap(({ path, flow }) => (flow ? [[path, `${flow.source} → ${flow.target}`]] : []));
    const { text, isGood } = this.#outcome;
    const hint = 'key=value on each line, or a connector’s JSON. These override the fields above.';
    return h(
      'form',
      { onsubmit, autocomplete: 'off', spellcheck: 'false' },
      this.#field({ key: 'name', label: 'Name' }, 'input', { autofocus: true }),
      this.#field({ key: CLASS, label: 'Kind' }, 'select', {}, CLASSES),
      this.#fields().map((field) => this.#field(field, field.options ? 'select' : 'input', {}, field.options)),
      flows.length > 0 && this.#field({ key: MOUNT, label: 'Run in the flow' }, 'select', {}, flows),
      this.#field({ key: MORE, label: 'More settings', hint }, 'textarea', { rows: 5 }),
      h('p.outcome', { role: 'alert', 'data-tone': isGood ? 'good' : 'bad' }, text),
      h(
        'div.buttons',
        {},
        button('Cancel', () => this.#close()),
        button('Validate', () => this.#send(false), { 'aria-disabled': String(this.#isBusy) }),
        h('button.primary', { type: 'submit', 'aria-disabled': String(this.#isBusy) }, 'Create'),
      ),
    );
  }

  /**
   * @param {Field} field
   * @param {string} tag
   * @param {import('../core/dom.js').Props} props
   * @param {[string, string][]} options
   */
  #field({ key, label, hint }, tag, props = {}, options = []) {
    const errors = this.#errors.get(key) ?? [];
    const oninput = (/** @type {Event} */ event) => {
      this.#values.set(key, valueOf(event));
      this.#version++;
      this.#errors.delete(key);
      this.#outcome = { text: '', isGood: false };
      redraw();
    };
    const value = this.#values.get(key) ?? '';
    const control = { name: key, value, placeholder: hint, 'aria-invalid': String(errors.length > 0), oninput };
    return h(
      tag === 'textarea' ? 'label.wide' : 'label',
      { key },
      h('span.label', {}, label),
      h(
        tag,
        { ...control, ...props },
        options.map(([value, text]) => h('option', { value }, text)),
      ),
      errors.map((error) => h('span.fault', {}, error)),
    );
  }

  /** @param {boolean} toCreate */
  async #send(toCreate) {
    if (this.#isBusy) return;
    this.#isBusy = true;
    redraw();
    const version = this.#version;
    const mount = this.#values.get(MOUNT) ?? '';
    try {
      const { configs, errors } = await this.#validate(mount);
      if (version === this.#version && isDialogOpen()) {
        const isGood = errors.size === 0;
        this.#errors = errors;
        const text = isGood ? 'The settings are valid. The brokers were not tried.' : 'Some settings need a change.';
        this.#outcome = { text, isGood };
        if (isGood && toCreate) await this.#create(mount, configs);
      }
    } catch (error) {
      this.#outcome = { text: messageOf(error), isGood: false };
    }
    this.#isBusy = false;
    redraw();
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

  /** @param {string} mount */
  async #validate(mount) {
    let more;
    try {
      more = parseSettings(this.#values.get(MORE) ?? '');
    } catch (error) {
      return { configs: [], errors: new Map([[MORE, [messageOf(error)]]]) };
    }
    const keys = ['name', CLASS, ...this.#fields().map(({ key }) => key)];
    const typed = keys.map((key) => [key, this.#values.get(key)?.trim()]).filter(([, value]) => value);
    /** @type {Record<string, string>} */
    const settings = Object.fromEntries([...typed, ...more]);
    const configs = configsOf(settings);
    /** @type {[string[], ...Api.Validation[]]} */
    const [names, ...validations] = await Promise.all([
      get(`${mount}/connectors`),
      ...configs.map((config) =>
        call('PUT', `${mount}/connector-plugins/${encodeURIComponent(config[CLASS] ?? '')}/config/validate`, config),
      ),
    ]);
    const faults = faultsOf(
      settings,
      names.filter((name) => !this.#created.has(pathOf(mount, name))),
    );
    for (const { value } of validations.flatMap(({ configs }) => configs)) {
      for (const error of value.errors) faults.push([value.name, error]);
    }
    /** @type {Map<string, string[]>} */
    const errors = new Map();
    for (const [key, fault] of faults) {
      const field = keys.includes(key) && !more.has(key) ? key : MORE;
      errors.set(field, [...new Set([...(errors.get(field) ?? []), fault])]);
    }
    return { configs, errors };
  }
}

/**
 * @param {string} mount
 * @param {string} name
 */
const pathOf = (mount, name) => `${mount}/connectors/${encodeURIComponent(name)}`;
