// Sums up partitions, for a topic or a flow.

/**
 * Null is unknown, and `partial` names the figures that lack some partition's part.
 * @typedef {'lag' | 'lagSeconds' | 'rate' | 'byteRate'} Measure
 * @typedef {Record<Measure, number | null> & {partial?: Set<Measure>}} Figures
 * @typedef {Figures & {states: Map<string, number>}} Totals
 */

/** @type {Measure[]} */
const MEASURES = ['lag', 'lagSeconds', 'rate', 'byteRate'];

/**
 * @param {(Figures & {state: string})[]} partitions
 * @returns {Totals}
 */
export function total(partitions) {
  /** @type {Totals} */
  const sum = { lag: null, lagSeconds: null, rate: null, byteRate: null, states: new Map() };
  for (const partition of partitions) {
    for (const measure of MEASURES) {
      const [part, before] = [partition[measure], sum[measure] ?? 0];
      if (part === null) (sum.partial ??= new Set()).add(measure);
      else sum[measure] = measure === 'lagSeconds' ? Math.max(before, part) : before + part;
    }
    sum.states.set(partition.state, (sum.states.get(partition.state) ?? 0) + 1);
  }
  return sum;
}

/**
 * One figure as text, which says so if it is only a lower bound.
 * @param {Figures} figures
 * @param {Measure} measure
 * @param {(value: number | null) => string} format
 */
export function stated(figures, measure, format) {
  const value = figures[measure];
  return (value !== null && figures.partial?.has(measure) ? '≥ ' : '') + format(value);
}
