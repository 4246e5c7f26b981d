// Consumer groups, and where the chosen one stands on both clusters.

import { get } from '../core/api.js';
import { h } from '../core/dom.js';
import { watch } from '../core/feed.js';
import { age } from '../core/format.js';
import { Memo } from '../core/memo.js';
import { FAILED_OVER, NOT_MOVED, isMark } from '../model/states.js';
import { figure, STATE, toolbar, withFlow } from '../parts/columns.js';
import { Grid } from '../parts/grid.js';
import { flowName, nothing, notice } from '../parts/labels.js';
import { problemNote, withCode } from '../parts/problems.js';

/**
 * @typedef {Api.GroupSummary & {id: string, flowId: string, path: string, state: string, problem?: Api.Problem}} Group
 * @typedef {Api.GroupPosition & {id: string}} Position
 */

/** Each answer costs the brokers a round of requests. */
const PAUSE_MS = 5000;

/** @type {Grid<Group>} */
const groupGrid = new Grid('groups');
/** @type {Memo<Group[]>} */
const groupRows = new Memo();
/** @type {Grid<Position>} */
const positionGrid = new Grid('positions');

/** @param {Group} row */
const reasonOf = ({ problem, skipped }) => problem?.cause ?? skipped;

/** @type {import('../parts/grid.js').Column<Group>[]} */
const GROUP_COLUMNS = [
  { ...STATE, width: '8rem' },
  { title: 'Group', width: 'minmax(12rem, 2fr)', value: (row) => row.group },
  { title: 'Reason', width: 'minmax(12rem, 4fr)', value: reasonOf, cell: (row) => withCode(reasonOf(row) ?? '') },
];
const columnsFor = withFlow(GROUP_COLUMNS);

/** @type {import('../parts/grid.js').Column<Position>[]} */
const POSITION_COLUMNS = [
  { title: 'Source partition', width: 'minmax(10rem, 2fr)', value: (row) => row.id },
  figure('Committed on source', 11, (row) => row.source_offset),
  { title: 'Target topic', width: 'minmax(10rem, 2fr)', value: (row) => row.target_topic },
  figure('Translates to', 9.5, (row) => row.target_offset),
  figure('Committed on target', 11, (row) => row.target_commit),
  { title: 'Exactness', width: 'minmax(10rem, 3fr)', value: (row) => row.reason ?? 'exact' },
];

/** @type {import('../parts/frame.js').Page} */
export const groupsPage = {
  id: 'groups',
  title: 'Groups',
  view(site, { search }) {
    const lists = site.flows.flatMap(watchLists);
    if (lists.length === 0) return nothing('No checkpoint connector runs here, so no group is translated.');
    const warnings = lists.map(({ flow, feed }) => warning(`the groups of ${flowName(flow.id)}`, feed));
    if (lists.every(({ feed }) => !feed.value)) return [...warnings, nothing('Asking the clusters…')];

    const groups = groupRows.of([site.flows, ...lists.map(({ feed }) => feed.value)], () => lists.flatMap(rowsOf));
    const { markup, shown, selected } = groupGrid.view(groups, columnsFor(site), search);
    return [
      toolbar('group', search, shown, groups.length),
      ...warnings,
      markup,
      selected && positions(selected, site.now),
    ];
  },
};

/** @param {import('../model/flows.js').Flow} flow */
function watchLists(flow) {
  const translators = flow.connectors.filter(({ role, isEnabled }) => role === 'checkpoint' && isEnabled);
  return translators.map((connector) => {
    const path = `${connector.reportPath}/groups`;
    const load = () => /** @type {Promise<Api.Groups>} */ (get(path));
    return { flow, connector, path, feed: watch(path, load, PAUSE_MS) };
  });
}

/**
 * @param {ReturnType<typeof watchLists>[number]} list
 * @returns {Group[]}
 */
function rowsOf({ flow, connector, path, feed }) {
  const problems = new Map(connector.problems.map((problem) => [problem.group, problem]));
  return (feed.value?.groups ?? []).map((summary) => {
    const problem = problems.get(summary.group);
    const state = stateOf(summary, problem);
    return { ...summary, id: `${path} ${summary.group}`, flowId: flow.id, path, state, problem };
  });
}

/**
 * @param {Api.GroupSummary} summary
 * @param {Api.Problem} [problem]
 */
function stateOf({ exact, skipped }, problem) {
  if (problem?.kind === 'not_moved') return NOT_MOVED;
  if (problem) return isMark(problem) ? FAILED_OVER : 'skipped';
  if (skipped) return 'left alone';
  return exact ? 'exact' : 'inexact';
}

/**
 * @param {string} subject
 * @param {import('../core/feed.js').Feed<{source_error: string | null}>} feed
 */
function warning(subject, { trouble, at, value }) {
  const shown = at ? `What you see is from ${age(Date.now() - at)} ago.` : '';
  if (trouble) return notice(`Cannot get ${subject}: ${trouble}. ${shown}`);
  return (
    value?.source_error && notice(`The source cannot be read, so ${subject} are as last stored: ${value.source_error}`)
  );
}

/**
 * @param {Group} row
 * @param {number} now
 */
function positions({ id, path, group, problem }, now) {
  const feed = watch(id, () => loadGroup(path, group), PAUSE_MS);
  const rows = feed.value?.partitions.map((row) => ({ ...row, id: `${row.topic}-${row.partition}` }));
  return h(
    'aside.details.tall',
    {},
    h('h2', {}, group),
    problem && problemNote(problem, now),
    warning('the positions', feed),
    rows && positionGrid.view(rows, POSITION_COLUMNS).markup,
  );
}

/**
 * @param {string} path
 * @param {string} group
 * @returns {Promise<Api.Group>}
 */
async function loadGroup(path, group) {
  // A browser would take these for steps in the path.
  if (['', '.', '..'].includes(group)) throw new Error('no address can hold this name, so use tain translate');
  return get(`${path}/${encodeURIComponent(group)}`);
}
