// Sorts a cluster's connectors into flows, each from one alias to another.

import { connectorsOf } from './connectors.js';
import { flowIdOf } from './mount.js';
import { isMark } from './states.js';
import { topicsOf } from './topics.js';
import { total } from './totals.js';

/**
 * @typedef {import('./connectors.js').Problem} Problem
 * @typedef {object} Flow
 * @property {string} id
 * @property {string} source
 * @property {string} target
 * @property {boolean} copies False for one that has no source connector at work, such as one of heartbeats alone.
 * @property {import('./connectors.js').Connector[]} connectors
 * @property {import('./topics.js').Topic[]} topics
 * @property {import('./lag.js').Partition[]} partitions
 * @property {import('./totals.js').Totals} totals
 * @property {Problem[]} problems
 * @property {Problem[]} marks What a failover has moved, which is meant and so no problem.
 */

/**
 * @param {import('./mount.js').Mount} mount
 * @param {import('./mount.js').MountState} state
 * @param {import('./lag.js').MountLag} [lag]
 * @returns {Flow[]}
 */
export function flowsOf(mount, state, lag) {
  const byFlow = Map.groupBy(connectorsOf(mount, state, lag), (connector) => flowIdOf(mount, connector));
  if (mount.flow && byFlow.size === 0) byFlow.set(flowIdOf(mount, mount.flow), []);
  return [...byFlow].map(([id, connectors]) => {
    const { source = '', target = '' } = mount.flow ?? connectors[0] ?? {};
    const partitionsOf = (/** @type {{name: string}} */ { name }) =>
      lag?.connectors.find(({ report }) => report.name === name)?.partitions ?? [];
    const partitions = connectors.flatMap(partitionsOf);
    const reported = connectors.flatMap(({ problems }) => problems);
    return {
      id,
      source,
      target,
      connectors,
      partitions,
      totals: total(partitions),
      copies: mount.flow?.enabled ?? connectors.some(({ role }) => role === 'source'),
      topics: connectors.flatMap((connector) => topicsOf(id, connector, partitionsOf(connector))),
      problems: [...(mount.flow ? clusterProblems(state) : []), ...reported.filter((problem) => !isMark(problem))],
      marks: reported.filter(isMark),
    };
  });
}

/**
 * What is wrong with the workers themselves.
 * @param {import('./mount.js').MountState} state
 * @returns {Problem[]}
 */
export function clusterProblems({ cluster, reports, unavailable }) {
  const obstacle = unavailable ?? cluster.standby;
  const kind = unavailable ? 'starting' : 'standing_by';
  return [
    ...(obstacle ? [{ subject: `worker ${cluster.worker_id}`, kind, cause: obstacle }] : []),
    ...reports.unanswered.map(({ worker_id: id, cause }) => ({
      subject: `worker ${id}`,
      kind: 'silent',
      cause: `its problems are missing here, since it gave no report: ${cause}`,
    })),
  ];
}
