// A flow's consumer groups. The checkpoint connector lists them, and only readiness may call one exact.

import { age } from '../core/format.js';
import { FAILED_OVER, NOT_KNOWN, NOT_MOVED, NOT_READY } from './states.js';

/**
 * @typedef {object} Group
 * @property {string} id
 * @property {string} flowId
 * @property {string} group
 * @property {string | undefined} path Where its positions are, if a checkpoint connector lists it.
 * @property {string} state
 * @property {string | null} reason
 * @property {boolean} isOld
 * @property {Api.Problem | undefined} problem
 * @property {Api.Finding[]} findings
 */

/**
 * @param {import('./flows.js').Flow} flow
 * @param {(Api.GroupSummary & {path: string})[]} listed
 * @param {import('./readiness.js').Judgement} [judgement]
 * @returns {Group[]}
 */
export function groupsOf(flow, listed, judgement) {
  const { readiness, verdict = 'unknown' } = judgement ?? {};
  const summaries = new Map(listed.map((summary) => [summary.group, summary]));
  const judged = new Map(readiness?.groups.map((group) => [group.group, group]));
  const found = Map.groupBy(readiness?.findings ?? [], ({ group }) => group);
  const problems = new Map([...flow.marks, ...flow.problems].map((problem) => [problem.group, problem]));
  const isOld = Boolean(flow.silence) || verdict === 'unknown' || verdict === 'source_down';
  const names = new Set([...summaries.keys(), ...judged.keys(), ...found.keys()].filter((name) => name !== null));
  return [...names].sort().map((group) => {
    const [summary, own, problem] = [summaries.get(group), judged.get(group), problems.get(group)];
    const findings = found.get(group) ?? [];
    const state = stateOf(isOld ? undefined : own, findings, problem);
    const readAt = isOld && own?.commits_read_at;
    const dated =
      readAt && readiness ? `its commits were read ${age(readiness.at - readAt)} before the last judgement` : null;
    const reason = findings[0]?.cause ?? problem?.cause ?? summary?.skipped ?? dated;
    return {
      id: `${flow.id} ${group}`,
      flowId: flow.id,
      group,
      path: summary?.path,
      state,
      reason,
      isOld,
      problem,
      findings,
    };
  });
}

/**
 * @param {Api.GroupReadiness | undefined} judged
 * @param {Api.Finding[]} findings
 * @param {Api.Problem} [problem]
 */
function stateOf(judged, findings, problem) {
  if (problem?.kind === 'not_moved') return NOT_MOVED;
  if (problem?.kind === 'failed_over' || judged?.failed_over) return FAILED_OVER;
  if (findings.some(({ blocking }) => blocking)) return NOT_READY;
  if (problem) return 'skipped';
  if (!judged) return NOT_KNOWN;
  return judged.exact ? 'exact' : 'inexact';
}
