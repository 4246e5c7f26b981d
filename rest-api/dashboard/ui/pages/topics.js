// Every topic, with its partitions summed up.

import { h } from '../core/dom.js';
import { count } from '../core/format.js';
import { go, link } from '../core/route.js';
import { urgencyOf } from '../model/states.js';
import { doubts, figure, FIGURES, REASON, STATE, toolbar, withFlow } from '../parts/columns.js';
import { Grid } from '../parts/grid.js';
import { badge, facts, flowName, twoWayTag } from '../parts/labels.js';
import { problemNote } from '../parts/problems.js';

/** @typedef {import('../model/topics.js').Topic} Topic */

/** @param {Topic} row */
const partitionsOf = ({ flowId, topic }) => ({ page: 'partitions', flow: flowId, topic });

/** @type {Grid<Topic>} */
const grid = new Grid('topics', (row) => go(partitionsOf(row)));

/** @type {import('../parts/grid.js').Column<Topic>[]} */
const COLUMNS = [
  { ...STATE, width: '9rem', cell: stateOf },
  {
    title: 'Topic',
    isName: true,
    alias: (row) => row.targetTopic,
    width: 'minmax(12rem, 2fr)',
    value: (row) => (row.isTwoWay ? `${row.topic} two-way` : row.topic),
    cell: (row) => [h('a', { href: link(partitionsOf(row)), tabindex: -1 }, row.topic), row.isTwoWay && twoWayTag()],
  },
  figure('Partitions', 6, (row) => row.partitions),
  ...FIGURES,
  REASON,
];
const columnsFor = withFlow(COLUMNS);

/** @type {import('../parts/frame.js').Page} */
export const topicsPage = {
  id: 'topics',
  title: 'Topics',
  view(site, { search }) {
    const { markup, shown, selected } = grid.view(site.topics, columnsFor(site), search);
    return [
      toolbar('topic', search, shown, site.topics.length),
      ...doubts(site),
      markup,
      selected && details(selected, site.now),
    ];
  },
};

/** @param {Topic} row */
function stateOf({ state, states, partitions }) {
  const affected = states.get(state) ?? 0;
  return badge(state, urgencyOf(state) && affected < (partitions ?? 0) ? `${count(affected)} ${state}` : state);
}

/**
 * @param {Topic} row
 * @param {number} now
 */
function details({ topic, flowId, connector, targetTopic, states, isTwoWay, problem }, now) {
  return h(
    'aside.details',
    {},
    h('h2', {}, topic, isTwoWay && twoWayTag()),
    facts([
      ['Flow', flowName(flowId)],
      ['Copied to', targetTopic],
      ['Connector', connector],
      ['Partitions', [...states].map(([state, amount]) => `${count(amount)} ${state}`).join(', ')],
    ]),
    problem && problemNote(problem, now),
  );
}
