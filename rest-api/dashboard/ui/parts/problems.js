// What is wrong, why, and what to do about it.

import { h } from '../core/dom.js';
import { age, count } from '../core/format.js';
import { isMark } from '../model/states.js';

/** @typedef {import('../model/connectors.js').Problem} Problem */

/** One outage can raise thousands that differ only in their subject. */
const ALIKE_LISTED = 50;

/** A cause comes before what follows from it. */
const FIRST_KINDS = ['starting', 'unreachable', 'authentication', 'failed'];

/** @param {Problem} [problem] */
function rankOf(problem) {
  if (problem && FIRST_KINDS.includes(problem.kind)) return FIRST_KINDS.indexOf(problem.kind) - FIRST_KINDS.length;
  return ['stale_lag', 'unmeasured'].includes(problem?.kind ?? '') ? 1 : 0;
}

/**
 * @param {Problem} problem
 * @param {number} now
 * @param {import('../core/dom.js').Child} more
 */
export function problemNote(problem, now, more = null) {
  const { subject, kind, cause, remedy, since, connector, tone } = problem;
  const context = [kind.replaceAll('_', ' '), connector, since && `for ${age(now - since)}`].filter(Boolean);
  return h(
    'div.problem',
    { key: kind, 'data-tone': tone ?? (isMark(problem) ? 'mark' : 'bad') },
    h('p', {}, h('strong', {}, subject), h('span.muted', {}, context.join(' · '))),
    h('p.cause', {}, withCode(cause)),
    remedy && h('p.remedy', {}, h('span.muted', {}, 'Remedy'), withCode(remedy)),
    more,
  );
}

/**
 * One note for each kind, with the others of that kind folded under it.
 * @param {Problem[]} problems
 * @param {number} now
 */
export function problemList(problems, now) {
  // Within a kind the first is the one shown, and a partition that is not copied matters more than a group.
  const ordered = problems.toSorted((one, other) => +(one.partition === undefined) - +(other.partition === undefined));
  const kinds = [...Map.groupBy(ordered, ({ kind }) => kind).values()];
  kinds.sort(([one], [other]) => rankOf(one) - rankOf(other));
  const notes = kinds.map(([first, ...alike]) => first && problemNote(first, now, alike.length > 0 && folded(alike)));
  return notes.length > 0 && h('div.problems', {}, notes);
}

/** @param {Problem[]} problems */
function folded(problems) {
  const item = (/** @type {Problem} */ { subject, cause, remedy }) =>
    h('li', {}, h('strong', {}, subject), ' ', withCode([cause, remedy].filter(Boolean).join('; ')));
  const unlisted = problems.length - ALIKE_LISTED;
  return h(
    'details',
    {},
    h('summary', {}, `${count(problems.length)} more of this kind`),
    h('ul', {}, problems.slice(0, ALIKE_LISTED).map(item), unlisted > 0 && h('li', {}, `and ${count(unlisted)} more`)),
  );
}

/**
 * The cause and the remedy on one line, for a table.
 * @param {Api.Problem | null} problem
 */
export const inOneLine = (problem) => [problem?.cause, problem?.remedy].filter(Boolean).join('; ');

/**
 * Tain's messages put commands in backticks.
 * @param {string} text
 */
export function withCode(text) {
  return text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h('code', {}, part) : part));
}
