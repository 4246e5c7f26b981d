// Sums up partitions, for a topic or a flow.

/**
 * Null is unknown.
 * @typedef {{lag: number | null, lagSeconds: number | null, rate: number | null, byteRate: number | null}} Figures
 * @typedef {Figures & {isPartial: boolean, states: Map<string, number>}} Totals
 *   `isPartial` says that some partition's lag is missing from the sum.
 */

/**
 * @param {(Figures & {state: string})[]} partitions
 * @returns {Totals}
 */
export function total(partitions) {
  /** @type {Totals} */
  const sum = { lag: null, lagSeconds: null, rate: null, byteRate: null, isPartial: false, states: new Map() };
  for (const { state, lag, lagSeconds, rate, byteRate } of partitions) {
    if (lag === null) sum.isPartial = true;
    else sum.lag = (sum.lag ?? 0) + lag;
    if (lagSeconds !== null) sum.lagSeconds = Math.max(sum.lagSeconds ?? 0, lagSeconds);
    if (rate !== null) sum.rate = (sum.rate ?? 0) + rate;
    if (byteRate !== null) sum.byteRate = (sum.byteRate ?? 0) + byteRate;
    sum.states.set(state, (sum.states.get(state) ?? 0) + 1);
  }
  return sum;
}

/**
 * What to put before a sum's lag.
 * @param {Totals} totals
 */
export const atLeast = ({ isPartial, lag }) => (isPartial && lag !== null ? '≥ ' : '');
