// A connector with its tasks, and all that is wrong with it.

import { clock, counted } from '../core/format.js';
import { DOWN, unmeasured } from './lag.js';
import { NOT_KNOWN } from './states.js';

/**
 * @typedef {{task: number | null, state: string, workerId: string, trace?: string}} Instance
 * @typedef {Api.Problem & {connector?: string, tone?: import('./states.js').Tone}} Problem
 * @typedef {object} Connector
 * @property {string} name
 * @property {string} path Its address in Connect's API.
 * @property {string} reportPath And in Tain's.
 * @property {Record<string, string>} config
 * @property {boolean} isFromFile
 * @property {string} role Such as `source` or `checkpoint`.
 * @property {string} source
 * @property {string} target
 * @property {boolean} isEnabled
 * @property {boolean} isAtRest Paused or stopped.
 * @property {Instance} instance
 * @property {Instance[]} tasks
 * @property {Problem[]} problems
 * @property {string[]} twoWayTopics
 * @property {Api.Schemas | undefined} schemas Once a schema task has read both registries.
 */

/**
 * In order of name.
 * @param {import('./mount.js').Mount} mount
 * @param {import('./mount.js').MountState} state
 * @param {import('./lag.js').MountLag} [lag]
 * @returns {Connector[]}
 */
export function connectorsOf(mount, state, lag) {
  const silent = new Set(state.reports.unanswered.map(({ worker_id: id }) => id));
  const connectors = state.connectors.map(({ name, config, status }) => {
    const measured = lag?.connectors.find(({ report }) => report.name === name)?.report;
    const reports = state.reports.instances.filter(({ connector }) => connector === name);
    const instance = instanceOf(status?.connector ?? { state: 'UNASSIGNED', worker_id: '' }, null, silent);
    const tasks = status?.tasks.map((task) => instanceOf(task, task.id, silent)) ?? [];
    const problems = [
      ...[instance, ...tasks].flatMap(failureOf),
      ...reports.flatMap((report) => report.problems),
      ...(lag && measured ? [...downPartitions(measured), ...measuringFaults(measured, lag.at)] : []),
    ];
    return {
      name,
      config,
      isFromFile: Boolean(mount.flow),
      instance,
      tasks,
      path: `${mount.path}/connectors/${encodeURIComponent(name)}`,
      reportPath: `${mount.path}/tain/v1/connectors/${encodeURIComponent(name)}`,
      isEnabled: config.enabled?.trim().toLowerCase() !== 'false',
      isAtRest: ['paused', 'stopped'].includes(instance.state) || state.cluster.paused.includes(name),
      role: roleOf(config['connector.class'] ?? ''),
      // The lag report has the aliases as they are after config providers.
      source: measured?.source || config['source.cluster.alias'] || 'source',
      target: measured?.target || config['target.cluster.alias'] || 'target',
      problems: problems.map((problem) => ({ ...problem, connector: name })),
      schemas: reports.map((report) => report.details?.schemas).find((schemas) => schemas?.context),
      twoWayTopics: reports.flatMap((report) => report.details?.two_way ?? []).map(({ topic }) => topic),
    };
  });
  return connectors.sort((one, other) => one.name.localeCompare(other.name));
}

/** @param {string} className */
export const roleOf = (className) => /Mirror(\w+?)(Connector)?\s*$/.exec(className)?.[1]?.toLowerCase() ?? className;

/**
 * @param {Api.Instance} status
 * @param {number | null} task
 * @param {Set<string>} silent Workers. One that has died leaves its last status behind.
 * @returns {Instance}
 */
function instanceOf({ state, worker_id: workerId, trace }, task, silent) {
  return {
    task,
    state: state === 'RUNNING' && silent.has(workerId) ? NOT_KNOWN : state.toLowerCase(),
    workerId,
    trace,
  };
}

/**
 * @param {Instance} instance
 * @returns {Api.Problem[]}
 */
function failureOf({ task, state, trace }) {
  const subject = task === null ? 'the connector' : `task ${task}`;
  if (state === 'unassigned') return [{ subject, kind: state, cause: 'no worker runs it' }];
  if (state !== 'failed') return [];
  // The name of a Java class is there for Connect's tools.
  const cause = trace?.replace(/^org\.apache\.[\w.]+: /, '') ?? 'it gave no reason';
  return [{ subject, kind: state, cause, remedy: 'mend the cause, then restart it' }];
}

/**
 * @param {Api.ConnectorLag} report
 * @returns {Api.Problem[]}
 */
function downPartitions({ partitions }) {
  const { length } = partitions.filter(({ state }) => state === 'down');
  return length ? [{ subject: counted(length, 'partition'), ...DOWN }] : [];
}

/**
 * @param {Api.ConnectorLag} report
 * @param {number} now
 * @returns {Api.Problem[]}
 */
function measuringFaults(report, now) {
  const { source, target, source_error: sourceError, target_error: targetError, partitions } = report;
  /**
   * @param {string} alias
   * @param {string | null} error
   * @param {'end_at' | 'position_at'} readAt
   */
  const fault = (alias, error, readAt) => {
    if (!error) return [];
    const oldest = partitions.reduce((oldest, partition) => Math.min(oldest, partition[readAt] ?? now), now);
    const shown = now - oldest >= 1000 ? `it is shown as it was at ${clock(oldest)}` : 'it may be out of date';
    return [{ subject: 'lag', kind: 'stale_lag', cause: `${shown}, since ${alias} cannot be read: ${error}` }];
  };
  const { length } = unmeasured(report);
  const cause = `it is not known for ${counted(length, 'partition')}: ${sourceError}`;
  const ofSource = length > 0 ? [{ subject: 'lag', kind: 'unmeasured', cause }] : fault(source, sourceError, 'end_at');
  return [...ofSource, ...fault(target, targetError, 'position_at')];
}
