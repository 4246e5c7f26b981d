// The workers of each cluster, and what each of them runs.

import { h } from '../core/dom.js';
import { byteRate, count, counted, short } from '../core/format.js';
import { clusterProblems } from '../model/flows.js';
import { isInDoubt } from '../model/readiness.js';
import { stated, total } from '../model/totals.js';
import { restartTask } from '../parts/actions.js';
import { badge, nothing, notice, table } from '../parts/labels.js';
import { problemList } from '../parts/problems.js';

/**
 * @typedef {import('../model/site.js').Cluster} Cluster
 * @typedef {import('../model/site.js').Site} Site
 */

const TITLES = ['Connector', 'Runs', 'State', 'Partitions', 'Throughput', ''];

/** @type {import('../parts/frame.js').Page} */
export const workersPage = {
  id: 'workers',
  title: 'Workers',
  view(site) {
    const isChosen = (/** @type {Cluster} */ { mount, flows }) =>
      !mount.flow || flows.some((flow) => site.flows.includes(flow));
    return site.clusters.filter(isChosen).map((cluster) => card(cluster, site));
  },
};

/**
 * @param {Cluster} cluster
 * @param {Site} site
 */
function card(cluster, site) {
  const { mount, state } = cluster;
  const { group_id: groupId, members, generation, notes } = state.cluster;
  return h(
    'section.card',
    { key: mount.path, 'data-silent': cluster.flows.some((flow) => isInDoubt(flow, site)) },
    h(
      'div.heading',
      {},
      h('h2', {}, mount.flow ? [mount.flow.source, h('span.muted', {}, ' → '), mount.flow.target] : groupId),
      h('span.muted', {}, members.length > 0 ? counted(members.length, 'worker') : 'its workers are not known'),
      generation !== null && h('span.muted', {}, `generation ${generation}`),
    ),
    problemList(clusterProblems(state), site.now),
    notes.map(notice),
    members.map((member) => worker(member, cluster, site.mayWrite)),
  );
}

/**
 * @param {Api.Member} member
 * @param {Cluster} cluster
 * @param {boolean} mayWrite
 */
function worker({ worker_id: id, url, role, connectors, tasks }, { state, flows }, mayWrite) {
  const jobs = [...connectors.map((connector) => ({ connector, task: null })), ...tasks];
  jobs.sort((one, other) => one.connector.localeCompare(other.connector));
  const rows = jobs.map(({ connector: name, task }) => {
    const flow = flows.find((flow) => flow.connectors.some((connector) => connector.name === name));
    const connector = flow?.connectors.find((connector) => connector.name === name);
    const instance = task === null ? connector?.instance : connector?.tasks.find((known) => known.task === task);
    const own =
      flow?.partitions.filter((row) => task !== null && row.connector === name && row.facts.task === task) ?? [];
    const totals = total(own);
    const blocked = totals.states.get('blocked');
    return h(
      'tr',
      { key: `${task} ${name}` },
      h('th', { scope: 'row' }, name),
      h('td.muted', {}, task === null ? 'connector' : `task ${task}`),
      h('td', {}, badge(instance?.state ?? 'unassigned')),
      h(
        'td',
        {},
        own.length > 0 && h('span', {}, count(own.length)),
        !!blocked && badge('blocked', `${count(blocked)} blocked`),
      ),
      h(
        'td.muted',
        {},
        own.length > 0 && `${stated(totals, 'rate', short)} records/s · ${stated(totals, 'byteRate', byteRate)}`,
      ),
      h('td.actions', {}, mayWrite && connector && task !== null && restartTask(connector, task)),
    );
  });
  return h(
    'div.worker',
    { key: id },
    h(
      'div.heading',
      {},
      h('h3', {}, id),
      h('span.tag', {}, role),
      id === state.cluster.worker_id && h('span.tag', {}, 'serves this page'),
      state.reports.unanswered.some((silent) => silent.worker_id === id) && badge('silent'),
      h('span.muted', {}, url),
    ),
    rows.length > 0 ? table(TITLES, rows) : nothing('It has no work.'),
  );
}
