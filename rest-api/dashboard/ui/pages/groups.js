// Consumer groups, and where the chosen one stands on both clusters.

import { get } from '../core/api.js';
import { h } from '../core/dom.js';
import { watch } from '../core/feed.js';
import { age } from '../core/format.js';
import { Memo } from '../core/memo.js';
import { groupsOf } from '../model/groups.js';
import { figure, STATE, toolbar, withFlow } from '../parts/columns.js';
import { Grid } from '../parts/grid.js';
import { flowName, nothing, notice } from '../parts/labels.js';
import { problemNote, withCode } from '../parts/problems.js';
import { asProblem } from '../parts/readiness.js';

/**
 * @typedef {import('../model/groups.js').Group} Group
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
const reasonOf = ({ reason }) => reason;

/** @type {import('../parts/grid.js').Column<Group>[]} */
const GROUP_COLUMNS = [
  { ...STATE, width: '8rem' },
  { title: 'Group', width: 'minmax(12rem, 2fr)', value: (row) => row.group, isName: true },
  { title: 'Reason', width: 'minmax(12rem, 4fr)', value: reasonOf, cell: (row) => withCode(reasonOf(row) ?? '') },
];
const columnsFor = withFlow(GROUP_COLUMNS);

/** @type {import('../parts/grid.js').Column<Position>[]} */
const POSITION_COLUMNS = [
  { title: 'Source partition', width: 'minmax(10rem, 2fr)', value: (row) => row.id, isName: true },
  figure('Committed on source', 11, (row) => row.source_offset),
  { title: 'Target topic', width: 'minmax(10rem, 2fr)', value: (row) => row.target_topic, isName: true },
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
    const judged = [...site.judgements].filter(([flow]) => site.flows.includes(flow));
    if (lists.length === 0 && judged.length === 0) {
      return nothing(
        site.isStarting ? 'The groups are not known yet.' : 'No flow runs here, so no group is translated.',
      );
    }
    const warnings = [
      ...judged.map(([flow, judgement]) => doubtAbout(flow, judgement)),
      ...lists.map(({ flow, feed }) => warning(`the groups of ${flowName(flow.id)}`, feed)),
    ];
    const inputs = [...lists.map(({ feed }) => feed.value), ...judged.flatMap(([, it]) => [it.readiness, it.verdict])];
    const groups = groupRows.of([site.flows, ...inputs], () =>
      site.flows.flatMap((flow) => {
        const own = lists.filter((list) => list.flow === flow);
        const listed = own.flatMap(({ path, feed }) => feed.value?.groups.map((it) => ({ ...it, path })) ?? []);
        return groupsOf(flow, listed, site.judgements.get(flow));
      }),
    );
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
    return { flow, path, feed: watch(path, load, PAUSE_MS) };
  });
}

/**
 * @param {import('../model/flows.js').Flow} flow
 * @param {import('../model/readiness.js').Judgement} judgement
 */
function doubtAbout({ id }, { readiness, doubt, verdict, age: sinceAnswer }) {
  const last = readiness ? ` The last judgement is from ${age(sinceAnswer)} ago.` : '';
  if (doubt) return notice(`Whether the groups of ${flowName(id)} could move is not known. ${doubt}.${last}`);
  const isBlind = verdict === 'unknown' || verdict === 'source_down';
  return isBlind && readiness && notice(`${flowName(id)}: ${readiness.headline}`);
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
function positions({ id, path, group, problem, findings }, now) {
  const feed = path === undefined ? undefined : watch(`positions ${id}`, () => loadGroup(path, group), PAUSE_MS);
  const isOld = Boolean(feed?.trouble || feed?.value?.source_error);
  const rows = feed?.value?.partitions.map((row) => ({ ...row, isOld, id: `${row.topic}-${row.partition}` }));
  const isRepeated = findings.some(({ kind }) => kind === problem?.kind);
  return h(
    'aside.details.tall',
    {},
    h('h2', {}, group),
    findings.map((finding) => problemNote(asProblem(finding), now)),
    problem && !isRepeated && problemNote(problem, now),
    feed && warning('the positions', feed),
    rows ? positionGrid.view(rows, POSITION_COLUMNS).markup : nothing('Its positions are not known.'),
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
