// Each flow at a glance: its figures, what is wrong with it, and its connectors.

import { h } from '../core/dom.js';
import { count, counted } from '../core/format.js';
import { link } from '../core/route.js';
import { urgencyOf } from '../model/states.js';
import { connectorActions } from '../parts/actions.js';
import { charts } from '../parts/charts.js';
import { badge, nothing, table } from '../parts/labels.js';
import { problemList } from '../parts/problems.js';

/**
 * @typedef {import('../model/flows.js').Flow} Flow
 * @typedef {import('../model/site.js').Site} Site
 */

/** @type {import('../parts/frame.js').Page} */
export const flowsPage = {
  id: 'flows',
  title: 'Flows',
  view: (site) => [
    site.workerProblems.length > 0 && h('section.card', {}, problemList(site.workerProblems, site.now)),
    ...site.flows.map((flow) => card(flow, site)),
    site.flows.length === 0 && nothing('No connector runs here yet.'),
  ],
};

/**
 * @param {Flow} flow
 * @param {Site} site
 */
function card(flow, { now, mayWrite }) {
  const connectors = flow.connectors.map((connector) => connectorRow(connector, mayWrite));
  const listing = connectors.length > 0 && table(['Connector', 'Kind', 'State', 'Tasks', 'Workers', ''], connectors);
  return h(
    'section.card',
    { key: flow.id, 'data-flow': flow.id },
    h(
      'div.heading',
      {},
      h('h2', {}, flow.source, h('span.muted', {}, ' → '), flow.target),
      flow.copies ? contents(flow) : h('span.muted', {}, 'copies no topics'),
    ),
    flow.copies && charts(flow),
    problemList([...flow.problems, ...flow.marks], now),
    flow.copies
      ? listing
      : listing && h('details', {}, h('summary', {}, counted(connectors.length, 'connector')), listing),
  );
}

/** @param {Flow} flow */
function contents({ id: flow, topics, partitions, totals }) {
  const twoWay = topics.filter(({ isTwoWay }) => isTwoWay).length;
  const states = [...totals.states].sort(([one], [other]) => urgencyOf(other) - urgencyOf(one));
  const inState = (/** @type {[string, number]} */ [state, amount]) =>
    h(
      'a',
      { key: state, href: link({ page: 'partitions', flow, search: state }) },
      badge(state, `${count(amount)} ${state}`),
    );
  return [
    h('a.muted', { href: link({ page: 'topics', flow }) }, counted(topics.length, 'topic')),
    h('a.muted', { href: link({ page: 'partitions', flow }) }, counted(partitions.length, 'partition')),
    twoWay > 0 && h('a.tag', { href: link({ page: 'topics', flow, search: 'two-way' }) }, `⇄ ${count(twoWay)} two-way`),
    h('span.states', {}, states.map(inState)),
  ];
}

/**
 * @param {import('../model/connectors.js').Connector} connector
 * @param {boolean} mayWrite
 */
function connectorRow(connector, mayWrite) {
  const { name, role, instance, tasks } = connector;
  const byState = [...Map.groupBy(tasks, ({ state }) => state)];
  const workers = [...new Set((tasks.length ? tasks : [instance]).map(({ workerId }) => workerId))];
  return h(
    'tr',
    { key: name },
    h('th', { scope: 'row' }, name),
    h('td.muted', {}, role),
    h('td', {}, badge(instance.state)),
    h(
      'td',
      {},
      byState.map(([state, { length }]) => badge(state, `${length} ${state}`)),
      !tasks.length && h('span.muted', {}, 'none'),
    ),
    h('td.muted', {}, workers.length > 2 ? counted(workers.length, 'worker') : workers.join(', ')),
    h('td.actions', {}, mayWrite && connectorActions(connector)),
  );
}
