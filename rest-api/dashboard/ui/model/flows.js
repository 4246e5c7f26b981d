// Sorts a cluster's connectors into flows, each from one alias to another.

import { connectorsOf } from './connectors.js';
import { asOld } from './lag.js';
import { flowIdOf } from './mount.js';
import { isMark } from './states.js';
import { topicsOf } from './topics.js';
import { total } from './totals.js';

/**
 * @typedef {import('./connectors.js').Problem} Problem
 * @typedef {object} Flow
 * @property {string} id
 * @property {string} mountPath
 * @property {string} source
 * @property {string} target
 * @property {boolean} copies False for one that has no source connector at work, such as one of heartbeats alone.
 * @property {boolean} isMeasured Otherwise its topics and partitions are not known.
 * @property {Problem | undefined} silence That one of its clusters does not answer.
 * @property {import('./connectors.js').Connector[]} connectors
 * @property {import('./topics.js').Topic[]} topics
 * @property {import('./lag.js').Partition[]} partitions
 * @property {import('./totals.js').Totals} totals
 * @property {Problem[]} problems
 * @property {Problem[]} marks What is failed over or paused, which is meant and so no problem.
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
    const reported = connectors.flatMap(({ problems }) => problems);
    const silence = ['stale_lag', 'unreachable'].flatMap((kind) => reported.filter((it) => it.kind === kind))[0];
    const pauses = new Map(
      reported.filter(({ kind }) => kind === 'paused').map((it) => [`${it.topic}-${it.partition}`, it]),
    );
    const withPause = (/** @type {import('./lag.js').Partition} */ row) => ({
      ...row,
      problem: row.problem ?? pauses.get(`${row.topic}-${row.facts.partition}`) ?? null,
    });
    const measured = new Map(
      connectors.map(({ name }) => {
        const own = lag?.connectors.find(({ report }) => report.name === name)?.partitions;
        const explained = pauses.size > 0 ? own?.map(withPause) : own;
        return [name, silence ? explained?.map(asOld) : explained];
      }),
    );
    const partitionsOf = (/** @type {{name: string}} */ { name }) => measured.get(name) ?? [];
    const partitions = connectors.flatMap(partitionsOf);
    const isListing = connectors.some(({ name, instance }) => measured.get(name) && instance.state === 'running');
    const isMeasured = partitions.length > 0 || (isListing && !silence);
    return {
      id,
      mountPath: mount.path,
      isMeasured,
      silence,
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
