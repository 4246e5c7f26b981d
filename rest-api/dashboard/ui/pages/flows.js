// Each flow at a glance: whether it could fail over, what is wrong with it, its figures and its connectors.

import { h } from '../core/dom.js';
import { count, counted } from '../core/format.js';
import { link } from '../core/route.js';
import { isInDoubt, rankOf } from '../model/readiness.js';
import { urgencyOf } from '../model/states.js';
import { connectorActions } from '../parts/actions.js';
import { applicationTable } from '../parts/applications.js';
import { charts } from '../parts/charts.js';
import { settingsButton } from '../parts/edit.js';
import { badge, nothing, table } from '../parts/labels.js';
import { orderButtons, recentOrders } from '../parts/orders.js';
import { problemList } from '../parts/problems.js';
import { findingList, readinessSummary } from '../parts/readiness.js';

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
    ...worstFirst(site).map((flow) => card(flow, site)),
    site.flows.length === 0 &&
      nothing(site.isStarting ? 'The connectors are not known yet.' : 'No connector runs here yet.'),
  ],
};

/** @param {Site} site */
function worstFirst({ flows, judgements }) {
  const rank = (/** @type {Flow} */ flow) => {
    const judgement = judgements.get(flow);
    // By the last answer, so that a slow one does not move the cards about.
    return judgement ? rankOf(judgement.readiness?.verdict ?? 'unknown') : Number.MAX_SAFE_INTEGER;
  };
  return flows.toSorted((one, other) => rank(one) - rank(other));
}

/**
 * @param {Flow} flow
 * @param {Site} site
 */
function card(flow, site) {
  const { now, mayWrite } = site;
  const judgement = site.judgements.get(flow);
  const connectors = flow.connectors.map((connector) => connectorRow(connector, mayWrite));
  const listing = connectors.length > 0 && table(['Connector', 'Kind', 'State', 'Tasks', 'Workers', ''], connectors);
  return h(
    'section.card',
    {
      key: flow.id,
      'data-flow': flow.id,
      'data-silent': isInDoubt(flow, site),
    },
    h(
      'div.heading',
      {},
      h('h2', {}, flow.source, h('span.muted', {}, ' → '), flow.target),
      flow.copies ? contents(flow) : h('span.muted', {}, 'copies no topics'),
    ),
    judgement && readinessSummary(judgement, mayWrite && orderButtons(flow)),
    judgement?.readiness && findingList(judgement.readiness, Boolean(judgement.doubt)),
    problemList(besidesFindings(flow.problems, judgement), now),
    problemList(
      flow.marks.toSorted((one, other) => +(one.group !== undefined) - +(other.group !== undefined)),
      now,
    ),
    judgement?.readiness &&
      applicationTable(
        judgement.readiness.applications,
        judgement.readiness.at + judgement.age,
        Boolean(judgement.doubt),
      ),
    flow.copies && recentOrders(flow, site),
    flow.copies && charts(flow),
    flow.copies
      ? listing && h('div.scrolls', {}, listing)
      : listing && h('details.scrolls', {}, h('summary', {}, counted(connectors.length, 'connector')), listing),
  );
}

/**
 * Readiness may already have said the same of a group.
 * @param {import('../model/connectors.js').Problem[]} problems
 * @param {import('../model/readiness.js').Judgement} [judgement]
 */
function besidesFindings(problems, judgement) {
  const found = new Set(judgement?.readiness?.findings.map(({ kind, group }) => `${kind} ${group}`));
  return problems.filter(({ kind, group }) => group === undefined || !found.has(`${kind} ${group}`));
}

/** @param {Flow} flow */
function contents({ id: flow, topics, partitions, totals, isMeasured, connectors }) {
  if (!isMeasured) return h('span.muted', {}, 'its topics are not known');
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
    ...connectors.map(({ schemas }) => schemas && subjects(schemas)),
    twoWay > 0 && h('a.tag', { href: link({ page: 'topics', flow, search: 'two-way' }) }, `⇄ ${count(twoWay)} two-way`),
    h('span.states', {}, states.map(inState)),
  ];
}

/** @param {Api.Schemas} schemas */
function subjects({ context, copied, pending, stopped }) {
  return h(
    'span',
    { 'data-schemas': true },
    h('span.muted', {}, counted(copied + pending + stopped, 'subject'), context !== '.' && ` in ${context}`),
    pending > 0 && [' ', badge('incomplete', `${count(pending)} pending`)],
    stopped > 0 && [' ', badge('blocked', `${count(stopped)} stopped`)],
  );
}

/**
 * @param {import('../model/connectors.js').Connector} connector
 * @param {boolean} mayWrite
 */
function connectorRow(connector, mayWrite) {
  const { name, role, instance, tasks, isAtRest } = connector;
  const byState = [...Map.groupBy(tasks, ({ state }) => state)];
  const workers = [...new Set((tasks.length ? tasks : [instance]).map(({ workerId }) => workerId))];
  return h(
    'tr',
    { key: name },
    h('th', { scope: 'row' }, name),
    h('td.muted', {}, role),
    h('td', {}, badge(instance.state), instance.state === 'failed' && isAtRest && badge('paused')),
    h(
      'td',
      {},
      byState.map(([state, { length }]) => badge(state, `${length} ${state}`)),
      !tasks.length && h('span.muted', {}, 'none'),
    ),
    h('td.muted', {}, workers.length > 2 ? counted(workers.length, 'worker') : workers.join(', ')),
    h('td.actions', {}, settingsButton(connector, mayWrite), mayWrite && connectorActions(connector)),
  );
}
