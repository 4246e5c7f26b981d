// What an order has done, or a dry run would do.

import { h } from '../core/dom.js';
import { count, counted } from '../core/format.js';
import { NOT_KNOWN } from '../model/states.js';
import { applicationTable } from './applications.js';
import { badge } from './labels.js';
import { withCode } from './problems.js';
import { findingList, lossOf } from './readiness.js';

const LISTED = 100;

/** @param {Api.Order} order */
export function orderState({ state, summary, progress }) {
  return [
    // It may yet fail, so it is not green as a running connector is.
    badge(state === 'running' ? NOT_KNOWN : state, state),
    ' ',
    h('span.summary', {}, withCode(summary)),
    state === 'running' && progress && h('progress', { max: progress.total, value: progress.done }),
  ];
}

/** @param {Api.Order} order */
export function orderReport(order) {
  const { report, state } = order;
  const hasNone = !report && (state === 'done' || state === 'incomplete');
  return h(
    'div.wide.report',
    { 'data-state': state },
    h('p.state', { role: 'status' }, orderState(order)),
    hasNone && h('p.muted', {}, 'Its report is too large to be kept.'),
    !!report?.direction && [
      report.readiness && h('p', {}, lossOf(report.readiness)),
      list(consequences(report, order).map((line) => h('li', {}, withCode(line)))),
      list(report.groups.toSorted((one, other) => +hasMoved(one) - +hasMoved(other)).map(groupLine(report))),
      applicationTable(report.applications ?? [], report.readiness?.at ?? order.at),
      report.readiness && findingList(report.readiness),
    ],
  );
}

/** @param {import('../core/dom.js').Markup[]} items */
function list(items) {
  const rest = items.length - LISTED;
  return items.length > 0 && h('ul', {}, items.slice(0, LISTED), rest > 0 && h('li', {}, `and ${count(rest)} more`));
}

/** @param {Api.GroupReport} group */
const hasMoved = ({ state }) => state === 'moved' || state === 'already_moved';

/** @param {Api.MoveReport} report */
function groupLine({ dry_run: isDryRun }) {
  const would = { moved: 'would move', partly_moved: 'would move in part', not_moved: 'would not move' };
  return (/** @type {Api.GroupReport} */ group) => {
    const words = (isDryRun && Reflect.get(would, group.state)) || group.state.replace('_', ' ');
    const remarks = group.partitions.filter(({ exact }) => !exact).map(({ note }) => note ?? 'it is not exact');
    const notes = group.note ?? [...new Set(remarks)].slice(0, 3).join('; ');
    return h(
      'li',
      {},
      h('strong', {}, group.group),
      ' ',
      badge(hasMoved(group) ? 'done' : 'failed', words),
      notes && [' ', ...withCode(notes)],
    );
  };
}

/** @param {Api.Scope[]} scopes */
function scopeNames(scopes) {
  return names(scopes.map((scope) => (scope === 'flow' ? 'the whole flow' : Object.entries(scope).flat().join(' '))));
}

/** @param {string[]} all */
const names = (all) => all.slice(0, 10).join(', ') + (all.length > 10 ? ` and ${count(all.length - 10)} more` : '');

/** @param {Api.Unshared[]} parts */
function records(parts) {
  const sum = parts.reduce((sum, part) => sum + part.records, 0);
  const bound = parts.every(({ exact }) => exact) ? '' : 'up to ';
  return parts.length > 0 && `${bound}${counted(sum, 'record')} of ${topicNames(parts)}`;
}

/** @param {Api.Gap[]} gaps */
const topicNames = (gaps) => names([...new Set(gaps.map(({ topic }) => topic))]);

/**
 * @param {Api.MoveReport} report
 * @param {Api.Order} order
 */
function consequences(report, { source, target }) {
  const { not_copied: gaps, acls, schemas, applications = [] } = report;
  const missing = gaps.reduce((sum, { from, to }) => sum + to - from, 0);
  const stranded = report.skips_stranded ? 'to be passed over' : 'to be copied late';
  const tense = (/** @type {string} */ done, /** @type {string} */ planned) => (report.dry_run ? planned : done);
  /** @type {[string, string | false | null | undefined][]} */
  const lines = [
    [`${source} does not answer, so the stored commits are used`, report.source_error],
    ['Left undone', report.unlisted],
    ['State in doubt', names(applications.flatMap(({ group, doubt }) => (doubt ? `${group} (${doubt.cause})` : [])))],
    [
      'Delete the local state (`state.dir`) before starting',
      names(applications.filter((it) => it.internal_topics.length > 0).map(({ group }) => group)),
    ],
    [
      `Not on ${target}${report.direction === 'failback' ? `, and ${stranded}` : ''}`,
      missing > 0 && `${counted(missing, 'offset')} of ${topicNames(gaps)}`,
    ],
    [`Left only on ${target}`, records(report.left_on_target)],
    [
      'Equal offsets end',
      names(
        report.equal_offsets
          .filter((it) => it.ends_at !== null)
          .map((it) => `${it.topic}-${it.partition} at ${it.ends_at}`),
      ),
    ],
    [`Groups still running on ${source}`, names(Object.keys(report.active_on_source))],
    ['Groups with no stored commits', names(report.unfollowed)],
    ['Groups that read the copies and were never failed over', names(report.unmarked)],
    [`Deleted on ${source}, and not restored`, names(report.deleted)],
    [`Topics that only ${target} has`, names(report.only_on_target)],
    [`${target}’s schema registry is not writable`, schemas?.error],
    [`Subjects that ${target} lacks`, names(schemas?.differences.map(({ subject }) => subject) ?? [])],
    [tense('Copied', 'Would copy'), !!schemas?.imported && counted(schemas.imported, 'schema version')],
    ['ACL errors', names(acls?.errors ?? [])],
    [`${target} lacks`, !!acls?.missing.length && counted(acls.missing.length, 'ACL')],
    [tense('Granted', 'Would grant'), !!acls?.granted.length && counted(acls.granted.length, 'ACL')],
    [`${tense('Restored', 'Would restore')} to ${source}`, records(report.restored)],
    [tense('Marked as failed over', 'Would mark as failed over'), scopeNames(report.marks_set)],
    [tense('Cleared the mark of', 'Would clear the mark of'), scopeNames(report.marks_cleared)],
    ['The stand-in groups’ names start with', report.drill],
  ];
  return lines.filter(([, value]) => value).map(([what, value]) => `${what}: ${value}`);
}
