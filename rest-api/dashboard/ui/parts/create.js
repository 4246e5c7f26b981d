// The form for a new connector. The worker validates it, and each error goes beside its field.

import { call, messageOf } from '../core/api.js';
import { h, valueOf } from '../core/dom.js';
import { refreshFeeds } from '../core/feed.js';
import { redraw } from '../core/redraw.js';
import { roleOf } from '../model/connectors.js';
import { parseSettings } from '../model/settings.js';
import { announce, openDialog } from './dialog.js';
import { button } from './labels.js';

/** @typedef {{key: string, label: string, hint?: string, roles?: string[]}} Field */

const CLASS = 'connector.class';
const MORE = 'more';
const MOUNT = 'mount';

/** @type {[string, string][]} */
const CLASSES = [
  ['org.apache.kafka.connect.mirror.MirrorSourceConnector', 'Source: copies topics'],
  ['org.apache.kafka.connect.mirror.MirrorCheckpointConnector', 'Checkpoint: translates groups'],
  ['org.apache.kafka.connect.mirror.MirrorHeartbeatConnector', 'Heartbeat: emits heartbeats'],
];

/** @type {Field[]} */
const FIELDS = [
  { key: 'source.cluster.alias', label: 'Source alias' },
  { key: 'source.cluster.bootstrap.servers', label: 'Source brokers', hint: 'host:9092' },
  { key: 'target.cluster.alias', label: 'Target alias' },
  { key: 'target.cluster.bootstrap.servers', label: 'Target brokers', hint: 'host:9092' },
  { key: 'topics', label: 'Topics', hint: '.*', roles: ['source', 'checkpoint'] },
  { key: 'groups', label: 'Groups', hint: '.*', roles: ['checkpoint'] },
];

/** @param {import('../model/mount.js').Mount[]} mounts */
export const createButton = (mounts) => button('New connector', () => new Form(mounts));

class Form {
  #values = new Map([[CLASS, CLASSES[0]?.[0] ?? '']]);
  /** @type {Map<string, string[]>} By field. */
  #errors = new Map();
  #outcome = { text: '', isGood: false };
  #isBusy = false;
  #mounts;
  #close;

  /** @param {import('../model/mount.js').Mount[]} mounts */
  constructor(mounts) {
    this.#mounts = mounts;
    this.#values.set(MOUNT, mounts[0]?.path ?? '');
    this.#close = openDialog('New connector', () => this.#view());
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
      this.#fields().map((field) => this.#field(field, 'input')),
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
    try {
      const config = await this.#validate();
      this.#outcome = { text: config ? 'The settings are valid.' : 'Some settings need a change.', isGood: !!config };
      if (config && toCreate) {
        await call('POST', `${this.#values.get(MOUNT)}/connectors`, { name: config.name, config });
        announce(`Created ${config.name}.`);
        this.#close();
        refreshFeeds();
      }
    } catch (error) {
      this.#outcome = { text: messageOf(error), isGood: false };
    }
    this.#isBusy = false;
    redraw();
  }

  /** The config, if it has no errors. */
  async #validate() {
    let more;
    try {
      more = parseSettings(this.#values.get(MORE) ?? '');
    } catch (error) {
      this.#errors = new Map([[MORE, [messageOf(error)]]]);
      return undefined;
    }
    const keys = ['name', CLASS, ...this.#fields().map(({ key }) => key)];
    const typed = keys.map((key) => [key, this.#values.get(key)?.trim()]).filter(([, value]) => value);
    /** @type {Record<string, string>} */
    const config = Object.fromEntries([...typed, ...more]);
    const plugin = encodeURIComponent(config[CLASS] ?? '');
    /** @type {Api.Validation} */
    const { configs } = await call(
      'PUT',
      `${this.#values.get(MOUNT)}/connector-plugins/${plugin}/config/validate`,
      config,
    );
    this.#errors = new Map();
    for (const {
      value: { name, errors },
    } of configs.filter(({ value }) => value.errors.length > 0)) {
      const field = keys.includes(name) && !more.has(name) ? name : MORE;
      this.#errors.set(field, [...(this.#errors.get(field) ?? []), ...errors]);
    }
    return this.#errors.size === 0 ? config : undefined;
  }
}
