// Whether each flow could fail over, as the worker last judged it, and the orders that it was given.

import { getInTurn } from '../core/api.js';
import { watch } from '../core/feed.js';

/**
 * @typedef {import('./flows.js').Flow} Flow
 * @typedef {object} Judgement
 * @property {Api.Readiness | undefined} readiness
 * @property {number} age In milliseconds.
 * @property {string | undefined} doubt Why it cannot be taken as current.
 * @property {Api.Verdict} verdict `unknown` where there is doubt.
 */

/** Each answer costs the brokers a dry run of the failover. */
const PAUSE_MS = 5000;
/** Above a slow judgement and the pause that it earns. */
const OLD_MS = 45_000;

/** @type {Api.Verdict[]} */
const WORST_FIRST = ['source_down', 'not_ready', 'unknown', 'failed_over', 'ready'];

/** @param {Api.Verdict} verdict */
export const rankOf = (verdict) => WORST_FIRST.indexOf(verdict);

/**
 * @param {Flow} flow
 * @returns {Judgement}
 */
export function watchReadiness({ id, mountPath, silence }) {
  const path = `${mountPath}/tain/v1/ready?flow=${encodeURIComponent(id)}`;
  const load = async () => /** @type {Api.Readiness} */ ((await getInTurn(path)).flows[0]);
  const { value: readiness, at, error, trouble } = watch(path, load, PAUSE_MS);
  const age = Date.now() - (at ?? Date.now());
  // With a silent source every judgement is slow, which casts no doubt on one that already says so.
  const reliesOnSource = readiness?.verdict === 'ready' || readiness?.verdict === 'not_ready';
  const doubt =
    error ??
    (silence && readiness?.verdict === 'ready' ? 'A cluster has stopped answering' : undefined) ??
    ((trouble && reliesOnSource) || age > OLD_MS ? 'The next judgement is overdue' : undefined);
  return { readiness, age, doubt, verdict: readiness && !doubt ? readiness.verdict : 'unknown' };
}

/**
 * Whether one of its clusters is known to be silent, which the flow in the other direction may be the one to notice.
 * @param {Flow} flow
 * @param {import('./site.js').Site} site
 */
export function isInDoubt({ source, target }, { allFlows, judgements }) {
  const between = allFlows.filter((other) =>
    [other.source, other.target].every((it) => it === source || it === target),
  );
  return between.some((flow) => flow.silence || judgements.get(flow)?.verdict === 'source_down');
}

/**
 * Those that were to change something, the newest first.
 * @param {Flow} flow
 */
export function watchOrders({ id, mountPath }) {
  const path = `${mountPath}/tain/v1/orders?flow=${encodeURIComponent(id)}`;
  const { value, trouble } = watch(path, async () => /** @type {Api.Order[]} */ ((await getInTurn(path)).orders));
  const orders = value?.filter((order) => !order.options.dry_run && order.state !== 'refused');
  return { orders, trouble };
}
