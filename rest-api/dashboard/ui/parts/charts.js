// A flow's throughput and lag: the figures now, or under the pointer, over their recent course.

import { h } from '../core/dom.js';
import { byteRate, clock, count, duration, short } from '../core/format.js';
import { redraw } from '../core/redraw.js';
import { HISTORY_MS, historyOf } from '../model/history.js';
import { stated } from '../model/totals.js';

/**
 * @typedef {import('../model/history.js').Sample} Sample
 * @typedef {import('../model/totals.js').Measure} Measure
 * @typedef {{flowId: string, samples: Sample[], start: number, span: number, pointed?: Sample}} Stretch
 */

/** The charts take the shortest of these that holds all they know. */
const SPANS_MS = [60_000, 120_000, 300_000, 900_000, 1_800_000];
/** A hidden tab asks about once a minute. Samples further apart have a sleeping computer between them. */
const LONGEST_STEP_MS = 90_000;
/** So that a handful of records is no spike. */
const LEAST_RECORDS = 90;
const DAY_SECONDS = 86_400;
const ROUND_SECONDS = [5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 43_200, DAY_SECONDS];

/** @type {{flowId: string, share: number} | undefined} How far across a chart the pointer is. */
let pointer;

/** @param {import('../model/flows.js').Flow} flow */
export function charts({ id: flowId, totals }) {
  const samples = historyOf(flowId);
  const now = Date.now();
  const span = SPANS_MS.find((span) => now - (samples[0]?.at ?? now) <= span) ?? HISTORY_MS;
  const start = now - span;
  const pointedAt = pointer?.flowId === flowId ? start + pointer.share * span : -Infinity;
  const pointed = samples.findLast(({ at }) => at <= pointedAt);
  const stretch = { flowId, samples, start, span, pointed };
  const shown = pointed ?? totals;
  return h(
    'div.charts',
    {},
    chart(
      stretch,
      'rate',
      'Throughput',
      stated(shown, 'rate', short),
      `records/s · ${stated(shown, 'byteRate', byteRate)}`,
    ),
    chart(stretch, 'lag', 'Lag', stated(shown, 'lag', count), 'records'),
    chart(stretch, 'lagSeconds', 'Lag in time', stated(shown, 'lagSeconds', duration), 'at worst'),
  );
}

/**
 * @param {Stretch} stretch
 * @param {Measure} measure
 * @param {string} title
 * @param {string} figure
 * @param {string} unit
 */
function chart({ flowId, samples, start, span, pointed }, measure, title, figure, unit) {
  const peak = samples.reduce((highest, sample) => Math.max(highest, sample[measure] ?? 0), 0);
  const isTime = measure === 'lagSeconds';
  const top = isTime ? roundUpTime(peak) : roundUp(Math.max(peak, LEAST_RECORDS));
  const format = isTime ? duration : short;
  const x = (/** @type {number} */ at) => (((at - start) / span) * 100).toFixed(2);
  const y = (/** @type {number} */ value) => (100 - (value / top) * 100).toFixed(1);
  const lines = unbroken(samples, measure).map((line) => ({
    points: line.map((sample) => `${x(sample.at)},${y(sample[measure] ?? 0)}`).join(' '),
    left: x(line[0]?.at ?? start),
  }));
  const point = (/** @type {PointerEvent} */ event) => {
    const { left, width } = /** @type {Element} */ (event.currentTarget).getBoundingClientRect();
    pointer = event.type === 'pointerleave' ? undefined : { flowId, share: (event.clientX - left) / width };
    redraw();
  };
  const label = `${title} over the last ${duration(span / 1000)}, at most ${format(peak)}`;
  return h(
    'figure.chart',
    { 'data-measure': measure },
    h('figcaption', {}, h('span.label', {}, title), h('strong', {}, figure), h('span.muted', {}, unit)),
    h(
      'div.plot',
      { onpointermove: point, onpointerleave: point },
      h('span.scale', {}, format(top)),
      h(
        'svg',
        { viewBox: '0 0 100 100', preserveAspectRatio: 'none', role: 'img', 'aria-label': label },
        h('path.area', { d: lines.map(({ points, left }) => `M${left},100 ${points}V100Z`).join('') }),
        h('path.line', { d: lines.map(({ points }) => `M${points}h0`).join('') }),
        pointed && h('path.cursor', { d: `M${x(pointed.at)},0V100` }),
      ),
    ),
    h(
      'div.axis',
      {},
      h('span', {}, `${duration(span / 1000)} ago`),
      h('span', {}, pointed ? clock(pointed.at) : 'now'),
    ),
  );
}

/**
 * The runs of samples in which `measure` was known throughout.
 * @param {Sample[]} samples
 * @param {Measure} measure
 */
function unbroken(samples, measure) {
  /** @type {Sample[][]} */
  const lines = [];
  samples.forEach((sample, index) => {
    if (sample[measure] === null) return;
    const before = samples[index - 1];
    if (before && before[measure] !== null && sample.at - before.at <= LONGEST_STEP_MS) lines.at(-1)?.push(sample);
    else lines.push([sample]);
  });
  return lines;
}

/**
 * A round number with some room above `value`.
 * @param {number} value
 */
function roundUp(value) {
  const wanted = value * 1.1;
  const power = 10 ** Math.floor(Math.log10(wanted));
  return power * ([1, 2, 3, 5].find((step) => step * power >= wanted) ?? 10);
}

/** @param {number} seconds */
function roundUpTime(seconds) {
  return ROUND_SECONDS.find((round) => round >= seconds) ?? roundUp(seconds / DAY_SECONDS) * DAY_SECONDS;
}
