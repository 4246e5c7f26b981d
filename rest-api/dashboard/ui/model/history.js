// What the charts show: each flow's figures since the page was opened.

/** @typedef {import('./totals.js').Figures & {at: number}} Sample */

export const HISTORY_MS = 3_600_000;

/** @type {Map<string, Sample[]>} */
const histories = new Map();

/**
 * Oldest first.
 * @param {string} flowId
 */
export const historyOf = (flowId) => histories.get(flowId) ?? [];

/**
 * @param {string} flowId
 * @param {import('./totals.js').Figures} [figures] Without them, the lines break.
 */
export function record(flowId, figures = { lag: null, lagSeconds: null, rate: null, byteRate: null }) {
  const at = Date.now();
  const { lag, lagSeconds, rate, byteRate, partial } = figures;
  histories.set(flowId, [...historyOf(flowId), { at, lag, lagSeconds, rate, byteRate, partial }]);
  for (const [id, samples] of histories) {
    while (samples[0] && samples[0].at < at - HISTORY_MS) samples.shift();
    if (samples.length === 0) histories.delete(id);
  }
}
