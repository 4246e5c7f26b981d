// Could this flow fail over now: the headline, the loss, and what to mend.

import { h } from '../core/dom.js';
import { age, counted } from '../core/format.js';
import { problemList, withCode } from './problems.js';

/** @type {Record<Api.Verdict, import('../model/states.js').Tone>} */
export const VERDICT_TONES = {
  ready: 'good',
  not_ready: 'bad',
  source_down: 'bad',
  failed_over: 'mark',
  unknown: 'warn',
};

/**
 * @param {import('../model/readiness.js').Judgement} judgement
 * @param {import('../core/dom.js').Child} buttons
 */
export function readinessSummary({ readiness, age: sinceAnswer, doubt, verdict }, buttons) {
  const unjudged = doubt ? `UNKNOWN: ${doubt}.` : 'Judging whether a failover would work…';
  const isUnfinished = verdict === 'failed_over' && readiness?.groups.some((group) => !group.failed_over);
  const tone = isUnfinished ? 'bad' : VERDICT_TONES[verdict];
  const judged = `Judged ${age(sinceAnswer)} ago.`;
  return h(
    'div.readiness',
    { 'data-verdict': verdict, 'data-tone': readiness && !doubt ? tone : 'quiet' },
    h(
      'div',
      {},
      h('p.headline', {}, doubt || !readiness ? unjudged : withCode(readiness.headline)),
      readiness && doubt && h('p.muted', {}, `${age(sinceAnswer)} ago it was `, withCode(readiness.headline)),
      readiness &&
        h(
          doubt ? 'p.loss.muted' : 'p.loss',
          {},
          lossOf(readiness, sinceAnswer),
          ' ',
          !doubt && h('span.muted', {}, judged),
        ),
    ),
    buttons,
  );
}

/**
 * @param {Api.Readiness} readiness
 * @param {number} sinceAnswer
 */
export function lossOf({ source, target, at, complete_at: completeAt, topics }, sinceAnswer = 0) {
  const known = topics.reduce((sum, { waiting }) => sum + (waiting ?? 0), 0);
  const atLeast = known > 0 ? `, at least ${counted(known, 'record')}` : '';
  const deleted = topics.reduce((sum, topic) => sum + (topic.deleted ?? 0), 0);
  if (completeAt === null && deleted > 0) {
    return `${target} is not complete: it has deleted the copies of ${counted(deleted, 'record')}.`;
  }
  if (completeAt === null) return `What ${target} lacks is unknown${atLeast}.`;
  const when = age(at - completeAt + sinceAnswer);
  const but = deleted > 0 ? `, but for ${counted(deleted, 'record')} that it has deleted` : '';
  return `${target} was last known complete ${when} ago${but}. It may lack whatever ${source} has got since${atLeast}.`;
}

/**
 * @param {Api.Finding} finding
 * @returns {import('./problems.js').Problem}
 */
export function asProblem({ kind, blocking, group, topic, cause, remedy }) {
  const subject = group !== null ? `group ${group}` : topic !== null ? `topic ${topic}` : 'the flow';
  return { subject, kind, cause, remedy, tone: blocking ? 'bad' : 'quiet' };
}

/**
 * @param {Api.Readiness} readiness
 * @param {boolean} isOld
 */
export function findingList({ findings, at }, isOld = false) {
  return findings.length > 0 && h('div.findings', { 'data-old': isOld }, problemList(findings.map(asProblem), at));
}
