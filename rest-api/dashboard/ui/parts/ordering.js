// The dialog of a drill, a failover or a failback: its options, the dry run, the flow's name, and then the order.

import { h, valueOf } from '../core/dom.js';
import { redraw } from '../core/redraw.js';
import { FollowedOrder } from '../model/order.js';
import { openDialog } from './dialog.js';
import { button, flowName } from './labels.js';
import { orderReport } from './report.js';

/**
 * @typedef {import('../model/flows.js').Flow} Flow
 * @typedef {{verb: string, effect: string, defaults: Api.OrderOptions, switches: string[]}} Command
 */

/** @type {Record<string, Command>} */
export const COMMANDS = {
  drill: {
    verb: 'Drill',
    effect: 'Commits on the target what a failover would, under other group names. Copying goes on.',
    defaults: { as_group: 'drill-' },
    switches: ['ignore_local'],
  },
  failover: {
    verb: 'Fail over',
    effect: 'Moves groups to the target, and stops copying the topics that move.',
    defaults: {},
    switches: ['drain', 'acls', 'ignore_local'],
  },
  failback: {
    verb: 'Fail back',
    effect: 'Moves groups back to the source, and resumes copying. Stop the applications on the target first.',
    defaults: { restore: true },
    switches: ['restore', 'drain', 'no_restore', 'ignore_local'],
  },
};

/** @type {Record<string, string>} */
const SWITCHES = {
  drain: 'First wait until the groups have left and the topics have stopped growing',
  acls: 'Grant the applications’ ACLs on the target',
  ignore_local: 'Let groups pass over records that only the cluster they go to has',
  restore: 'Restore: first copy to the source what only the target has',
  no_restore: 'Go on even where that leaves records on the target for good',
};

const OUT_OF_SIGHT =
  'That is the last news of the order. If its worker has died, open any other worker’s dashboard and send it again.';

/**
 * @param {Flow} flow
 * @param {string} command
 * @param {Api.Order} [earlier] One to send again, with its id and its options.
 */
export const openOrdering = (flow, command, earlier) => new Ordering(flow, command, earlier);

class Ordering {
  /** @type {Api.OrderOptions} */
  #options;
  /** @type {Record<string, string>} What is typed in the fields for lists. */
  #lists = {};
  /** @type {FollowedOrder | undefined} Always of the options as they stand. */
  #dryRun;
  /** @type {FollowedOrder | undefined} */
  #order;
  #typedName = '';
  #flow;
  #name;
  #command;
  #earlierId;
  #close;

  /**
   * @param {Flow} flow
   * @param {string} name
   * @param {Api.Order} [earlier]
   */
  constructor(flow, name, earlier) {
    this.#flow = flow;
    this.#name = name;
    this.#command = /** @type {Command} */ (COMMANDS[name]);
    this.#earlierId = earlier?.id;
    this.#options = { flow: flow.id, ...(earlier?.options ?? this.#command.defaults) };
    const onClose = () => [this.#dryRun, this.#order].forEach((order) => order?.stopFollowing());
    this.#close = openDialog(`${this.#command.verb} ${flowName(flow.id)}`, () => this.#view(), onClose);
    this.#rehearse();
  }

  #rehearse() {
    if (this.#dryRun?.isUnderWay && !this.#dryRun.trouble) return;
    this.#dryRun?.stopFollowing();
    this.#dryRun = new FollowedOrder(this.#flow.mountPath);
    this.#dryRun.send(this.#name, { ...this.#options, dry_run: true });
  }

  #send() {
    this.#order ??= new FollowedOrder(this.#flow.mountPath, this.#earlierId);
    this.#order.send(this.#name, this.#options);
  }

  /** @param {Api.OrderOptions} change */
  #change(change) {
    this.#options = { ...this.#options, ...change };
    this.#dryRun?.stopFollowing();
    [this.#dryRun, this.#typedName] = [undefined, ''];
    redraw();
  }

  #view() {
    return this.#order ? this.#progress(this.#order) : this.#preparation();
  }

  #preparation() {
    const { verb, effect } = this.#command;
    const isRehearsed = ['done', 'incomplete'].includes(this.#dryRun?.order?.state ?? '');
    const bare = (/** @type {string} */ name) => name.replace('→', '->').replaceAll(/\s/g, '');
    const mayOrder = isRehearsed && bare(this.#typedName) === bare(this.#flow.id);
    const onsubmit = (/** @type {Event} */ event) => {
      event.preventDefault();
      if (mayOrder) this.#send();
      else if (!isRehearsed) this.#rehearse();
    };
    const oninput = (/** @type {Event} */ event) => {
      this.#typedName = valueOf(event);
      redraw();
    };
    return h(
      'form',
      { key: 'preparation', onsubmit, autocomplete: 'off', spellcheck: 'false' },
      h('p.wide', {}, effect),
      this.#earlierId ? h('p.wide.muted', {}, `Order ${this.#earlierId}: ${given(this.#options)}`) : this.#fields(),
      h('h3.wide', {}, 'Dry run'),
      this.#dryRun ? outcome(this.#dryRun) : h('p.wide.muted', {}, 'The options have changed, so it must run again.'),
      isRehearsed &&
        h(
          'label.wide',
          { key: 'confirm' },
          h('span', {}, 'Nothing has been changed yet. To go on, type ', h('code', {}, this.#flow.id)),
          h('input', { name: 'confirm', value: this.#typedName, oninput, autocapitalize: 'off' }),
        ),
      h(
        'div.buttons',
        {},
        button('Cancel', () => this.#close()),
        isRehearsed && button('Dry run again', () => this.#rehearse()),
        isRehearsed
          ? h('button.primary', { key: 'order', type: 'submit', disabled: !mayOrder }, verb)
          : h('button.primary', { type: 'submit', 'aria-disabled': String(!!this.#dryRun?.isUnderWay) }, 'Dry run'),
      ),
    );
  }

  #fields() {
    const field = (/** @type {string} */ label, /** @type {import('../core/dom.js').Markup} */ control) =>
      h('label', { key: label }, h('span.label', {}, label), control);
    const list = (/** @type {string} */ name) => {
      const oninput = (/** @type {Event} */ event) => {
        const items = (this.#lists[name] = valueOf(event)).split(',').map((item) => item.trim());
        this.#change({ [name]: items.some(Boolean) ? items.filter(Boolean) : undefined });
      };
      return h('input', { name, value: this.#lists[name] ?? '', placeholder: 'Names or patterns', oninput });
    };
    const text = (/** @type {string} */ name) => ({
      name,
      value: this.#options[name] ?? '',
      oninput: (/** @type {Event} */ event) => this.#change({ [name]: valueOf(event) || undefined }),
    });
    const choices = ['', 'copy', 'skip'].map((value) => h('option', { value }, value || 'default'));
    const toggle = (/** @type {string} */ name) => {
      const onchange = () => this.#change({ [name]: !this.#options[name] });
      const box = h('input', { type: 'checkbox', name, checked: !!this.#options[name], onchange });
      return h('label.wide.switch', { key: name }, box, SWITCHES[name]);
    };
    return [
      field('Only these groups', list('groups')),
      field('Only these topics', list('topics')),
      this.#name === 'drill' && field('The stand-ins’ names start with', h('input', text('as_group'))),
      this.#name === 'failback' &&
        field('Records that never reached the target', h('select', text('stranded'), choices)),
      ...this.#command.switches.map(toggle),
    ];
  }

  /** @param {FollowedOrder} followed */
  #progress(followed) {
    const mayRepeat = followed.trouble || (!followed.isUnderWay && followed.order?.state !== 'done');
    return h(
      'form',
      { key: 'progress' },
      outcome(followed),
      followed.isUnderWay &&
        h('p.wide.muted', {}, followed.trouble ? OUT_OF_SIGHT : 'The order goes on if you close this.'),
      h(
        'div.buttons',
        {},
        mayRepeat && button('Send again', () => this.#send(), { key: 'again' }),
        button('Close', () => this.#close(), { key: 'close' }),
      ),
    );
  }
}

/** @param {FollowedOrder} followed */
export function outcome({ order, trouble }) {
  return [
    trouble && h('p.wide.fault', { role: 'alert' }, `${trouble.replace(/\.$/, '')}.`),
    order ? orderReport(order) : !trouble && h('p.wide.muted', {}, 'Asking the worker…'),
  ];
}

/**
 * The options that are set.
 * @param {Api.OrderOptions} options
 */
export function given(options) {
  const set = Object.entries(options).filter(([name, value]) => name !== 'id' && value !== false && `${value ?? ''}`);
  return set.map(([name, value]) => (value === true ? name : `${name} ${value}`)).join(', ');
}
