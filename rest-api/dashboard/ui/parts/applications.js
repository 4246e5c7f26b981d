// Stateful applications: what each moves with, and how old its recovery point is.

import { h } from '../core/dom.js';
import { age, counted } from '../core/format.js';
import { NOT_KNOWN } from '../model/states.js';
import { badge, table } from './labels.js';

const SHOWN = 20;
const PROMISES = { exactly_once: 'counts each input once', at_least_once: 'loses no update' };

/**
 * @param {Api.Application[]} applications
 * @param {number} now By the clock that judged them.
 * @param {boolean} isOld
 */
export function applicationTable(applications, now, isOld = false) {
  const worstFirst = applications.toSorted((one, other) => +!one.doubt - +!other.doubt);
  const rows = worstFirst.slice(0, SHOWN).map((it) => {
    const topics = [
      it.internal_topics.length > 0 && counted(it.internal_topics.length, 'internal topic'),
      it.outputs.length > 0 && counted(it.outputs.length, 'output'),
    ];
    const promise = it.guarantee && !it.doubt && PROMISES[it.guarantee];
    const cells = [
      it.group,
      promise ? badge(isOld ? NOT_KNOWN : 'done', promise) : badge('failed', 'in doubt'),
      it.point_at === null ? '–' : `${age(now - it.point_at)} ago`,
      topics.filter(Boolean).join(', '),
    ];
    return h(
      'tr',
      { key: it.group, title: it.doubt?.cause },
      cells.map((cell) => h('td', {}, cell)),
    );
  });
  return (
    rows.length > 0 &&
    h(
      'div.scrolls.applications',
      {},
      table(['Application', 'State', 'Recovery point', 'Moves with'], rows),
      applications.length > SHOWN &&
        h('p.muted', {}, `and ${counted(applications.length - SHOWN, 'more application')}`),
    )
  );
}
