// What the pages that are one long table have in common.

import { h, valueOf } from '../core/dom.js';
import { byteRate, count, counted, duration, short } from '../core/format.js';
import { adjust } from '../core/route.js';
import { stated } from '../model/totals.js';
import { badge, flowName, notice } from './labels.js';
import { inOneLine, withCode } from './problems.js';

/**
 * @template Row
 * @typedef {import('./grid.js').Column<Row>} Column
 */
/** @typedef {import('../model/totals.js').Figures} Figures */

/**
 * @template Row
 * @param {string} title
 * @param {number} rem The width.
 * @param {(row: Row) => number | null} value
 * @returns {Column<Row>}
 */
export function figure(title, rem, value) {
  return { title, width: `${rem}rem`, value, cell: (row) => count(value(row)), isFigure: true };
}

const DOUBTS_LISTED = 3;
const NARROW = matchMedia('(max-width: 40rem)');

/** @type {Column<{state: string}>} */
export const STATE = { title: 'State', width: '7rem', value: (row) => row.state, cell: (row) => badge(row.state) };

/** @type {Column<{flowId: string}>} */
const FLOW = { title: 'Flow', width: 'minmax(6rem, 1fr)', value: (row) => flowName(row.flowId) };

/**
 * @param {string} title
 * @param {number} rem
 * @param {import('../model/totals.js').Measure} measure
 * @param {typeof count} format
 * @returns {Column<Figures>}
 */
function measured(title, rem, measure, format) {
  return {
    title,
    width: `${rem}rem`,
    value: (row) => row[measure],
    cell: (row) => stated(row, measure, format),
    isFigure: true,
  };
}

export const FIGURES = [
  measured('Lag', 7.5, 'lag', count),
  measured('Lag in time', 7.5, 'lagSeconds', duration),
  measured('Records/s', 6, 'rate', short),
  measured('Bytes/s', 6.5, 'byteRate', byteRate),
];

/** @type {Column<{problem: Api.Problem | null}>} */
export const REASON = {
  title: 'Reason and remedy',
  width: 'minmax(12rem, 4fr)',
  value: (row) => inOneLine(row.problem) || null,
  cell: (row) => withCode(inOneLine(row.problem)),
};

/**
 * Gives `columns`, with the flow's name after the second where the rows come from several.
 * @template {{flowId: string}} Row
 * @param {Column<Row>[]} columns
 * @returns {(site: import('../model/site.js').Site) => Column<Row>[]}
 */
export function withFlow(columns) {
  const layoutsOf = (/** @type {Column<Row>[]} */ wide) => ({ wide, narrow: lagFirst(wide) });
  const [plain, withName] = [layoutsOf(columns), layoutsOf(columns.toSpliced(2, 0, FLOW))];
  return ({ flows }) => {
    const layouts = flows.filter(({ copies }) => copies).length > 1 ? withName : plain;
    return NARROW.matches ? layouts.narrow : layouts.wide;
  };
}

/**
 * On a phone whatever follows the name is out of sight.
 * @template Row
 * @param {Column<Row>[]} columns
 */
function lagFirst(columns) {
  const isLag = (/** @type {Column<Row>} */ { title }) => title === 'Lag';
  const lag = columns.filter(isLag).map((column) => ({ ...column, width: '5.5rem' }));
  return columns.filter((column) => !isLag(column)).toSpliced(1, 0, ...lag);
}

/**
 * Says of each flow whose rows are missing or old why that is.
 * @param {import('../model/site.js').Site} site
 */
export function doubts({ flows, isStarting }) {
  const doubtful = flows.filter(({ copies, isMeasured, silence }) => copies && (silence || !isMeasured));
  const lines = doubtful.map(({ id, isMeasured, silence }) =>
    isMeasured
      ? `${flowName(id)}, ${silence?.subject}: ${silence?.cause}`
      : `The topics of ${flowName(id)} are not known.`,
  );
  if (isStarting && lines.length === 0) lines.push('A worker is starting, so its topics are not known.');
  if (lines.length > DOUBTS_LISTED) lines.splice(DOUBTS_LISTED, Infinity, 'More flows are in doubt: see Flows.');
  return lines.map(notice);
}

/**
 * The search box and the count of rows.
 * @param {string} noun
 * @param {string} search
 * @param {number} shown
 * @param {number} all
 * @param {...import('../core/dom.js').Child} filters
 */
export function toolbar(noun, search, shown, all, ...filters) {
  const label = `Search ${noun}s`;
  const oninput = (/** @type {Event} */ event) => {
    adjust({ search: valueOf(event) });
    document.querySelector('.grid')?.scrollTo({ top: 0 });
  };
  return h(
    'div.toolbar',
    {},
    h('input', { id: 'search', type: 'search', placeholder: label, 'aria-label': label, value: search, oninput }),
    ...filters,
    h(
      'span.muted.tally',
      {},
      all === 0 ? '' : shown === all ? counted(all, noun) : `${count(shown)} of ${counted(all, noun)}`,
    ),
  );
}
