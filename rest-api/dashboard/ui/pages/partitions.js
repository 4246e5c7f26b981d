// Every partition, or those of one topic.

import { h } from '../core/dom.js';
import { age, count } from '../core/format.js';
import { Memo } from '../core/memo.js';
import { adjust } from '../core/route.js';
import { PADDING } from '../model/states.js';
import { doubts, figure, FIGURES, REASON, STATE, toolbar, withFlow } from '../parts/columns.js';
import { Grid } from '../parts/grid.js';
import { badge, button, facts, flowName } from '../parts/labels.js';
import { problemNote } from '../parts/problems.js';

/** @typedef {import('../model/lag.js').Partition} Partition */

/** @param {Partition} row */
const nameOf = ({ topic, facts }) => `${topic}-${facts.partition}`;

/** @param {NonNullable<Api.PartitionLag['padding']>} padding */
const percentOf = ({ at, to }) => `${Math.floor((100 * at) / to)}%`;

/** @param {Partition} row */
const stateOf = ({ state, facts: { padding } }) =>
  badge(state, state === PADDING && padding ? `${state} ${percentOf(padding)}` : state);

/** @type {Grid<Partition>} */
const grid = new Grid('partitions');

/** @type {import('../parts/grid.js').Column<Partition>[]} */
const COLUMNS = [
  { ...STATE, width: '8rem', cell: stateOf },
  {
    title: 'Partition',
    width: 'minmax(12rem, 2fr)',
    value: nameOf,
    isName: true,
    alias: ({ facts }) => facts.target_topic && `${facts.target_topic}-${facts.partition}`,
  },
  figure('Position', 9.5, (row) => row.facts.position),
  ...FIGURES,
  REASON,
];
const columnsFor = withFlow(COLUMNS);

/** @type {Memo<Partition[]>} */
const ofTopic = new Memo();

/** @type {import('../parts/frame.js').Page} */
export const partitionsPage = {
  id: 'partitions',
  title: 'Partitions',
  view(site, { search, topic }) {
    const rows = ofTopic.of([site.partitions, topic], () =>
      site.partitions.filter((row) => !topic || row.topic === topic),
    );
    const { markup, shown, selected } = grid.view(rows, columnsFor(site), search);
    const filter = topic && button(`Topic ${topic} ×`, () => adjust({ topic: '' }), { title: 'Show every topic' });
    return [
      toolbar('partition', search, shown, site.partitions.length, filter),
      ...doubts(site),
      markup,
      selected && details(selected, site.now),
    ];
  },
};

/**
 * @param {Partition} row
 * @param {number} now
 */
function details(row, now) {
  const { target_topic: target, padding, position, end, end_at: endAt, task, worker_id: workerId } = row.facts;
  return h(
    'aside.details',
    {},
    h('h2', {}, nameOf(row)),
    facts([
      ['Flow', flowName(row.flowId)],
      ['Copied to', target],
      ['Padded', padding && `${count(padding.at)} of ${count(padding.to)} offsets`],
      ['Next to copy', count(position)],
      ['Source ends at', count(end)],
      ['Measured', endAt === null ? 'never' : `${age(now - endAt)} ago`],
      ['Connector', task === null ? row.connector : `${row.connector}, task ${task}`],
      ['Worker', workerId],
    ]),
    row.problem && problemNote(row.problem, now),
  );
}
