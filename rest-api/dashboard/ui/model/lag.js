// Reads how far each partition is behind, and works out how fast it moves.

import { get } from '../core/api.js';
import { record } from './history.js';
import { flowIdOf, isStarting } from './mount.js';
import { RateMeter } from './rates.js';
import { FAILED_OVER, NOT_KNOWN, PADDING, RATE_LIMITED, toneOf } from './states.js';
import { total } from './totals.js';

/**
 * @typedef {object} Place
 * @property {string} id
 * @property {string} flowId
 * @property {string} connector
 * @property {string} topic
 * @property {string} state
 * @property {Api.Problem | null} problem
 * @property {Api.PartitionLag} facts
 * @property {boolean} [isOld] Its figures are from before its cluster or its leader fell silent.
 * @typedef {Place & import('./totals.js').Figures} Partition
 * @typedef {{report: Api.ConnectorLag, flowId: string, partitions: Partition[]}} ConnectorLag
 * @typedef {{at: number, connectors: ConnectorLag[]}} MountLag `at` is by the worker's clock.
 */

export const DOWN = { kind: 'down', cause: 'no task is copying', remedy: 'if it lasts, look at the connector’s tasks' };

/** In these a partition has no counters, and is known to copy nothing. */
const IDLE_STATES = ['paused', 'stopped'];

/**
 * Those that could not be measured although others were. One lost broker is no silent cluster.
 * @param {Api.ConnectorLag} report
 */
export function unmeasured({ source_error: error, positions_at: began, partitions }) {
  const missed = error ? partitions.filter(({ end_at: at }) => at === null || began === null || at < began) : [];
  return missed.length < partitions.length ? missed : [];
}

/** @param {Partition} partition */
export function asOld(partition) {
  return { ...partition, isOld: true, state: toneOf(partition.state) === 'good' ? NOT_KNOWN : partition.state };
}

export class LagReader {
  /** @type {Map<string, RateMeter>} By connector. */
  #meters = new Map();
  /** @type {Set<string>} */
  #flowIds = new Set();
  #mount;

  /** @param {import('./mount.js').Mount} mount */
  constructor(mount) {
    this.#mount = mount;
  }

  /** @returns {Promise<MountLag | undefined>} */
  async read() {
    /** @type {Api.Lag} */
    let lag;
    try {
      lag = await get(`${this.#mount.path}/tain/v1/lag`);
    } catch (error) {
      this.#flowIds.forEach((flowId) => record(flowId));
      if (isStarting(error)) return undefined;
      throw error;
    }
    this.#meters = new Map(lag.connectors.map(({ name }) => [name, this.#meters.get(name) ?? new RateMeter()]));
    const connectors = lag.connectors.map((report) => this.#measure(report));
    this.#flowIds = new Set(connectors.map(({ flowId }) => flowId));
    for (const flowId of this.#flowIds) {
      const own = connectors.filter((connector) => connector.flowId === flowId);
      const totals = total(own.flatMap(({ partitions }) => partitions));
      // The last known lag would draw a level line where nothing is known.
      record(
        flowId,
        own.some(({ report }) => report.source_error && unmeasured(report).length === 0)
          ? { ...totals, lag: null, lagSeconds: null }
          : totals,
      );
    }
    return { at: lag.at, connectors };
  }

  /**
   * @param {Api.ConnectorLag} report
   * @returns {ConnectorLag}
   */
  #measure(report) {
    const { name: connector, positions_at: countedAt } = report;
    const flowId = flowIdOf(this.#mount, report);
    const keyOf = (/** @type {Api.PartitionLag} */ { topic, partition }) => `${topic}-${partition}`;
    const counters = new Map();
    for (const facts of report.partitions) {
      if (facts.records !== null && facts.bytes !== null) counters.set(keyOf(facts), facts);
    }
    const meter = this.#meters.get(connector);
    if (countedAt !== null) meter?.add(countedAt, counters);

    const partitions = report.partitions.map((facts) => {
      const { topic, state, problem, lag, lag_seconds: lagSeconds } = facts;
      const rates = IDLE_STATES.includes(state) ? { records: 0, bytes: 0 } : meter?.rate(keyOf(facts));
      const isLimited = facts.rate_limited && state !== PADDING;
      return {
        id: `${flowId} ${connector} ${keyOf(facts)}`,
        flowId,
        connector,
        topic,
        problem: problem ?? (state === 'down' ? { subject: `partition ${keyOf(facts)}`, ...DOWN } : null),
        facts,
        lag,
        lagSeconds,
        state: problem?.kind === 'failed_over' ? FAILED_OVER : isLimited ? RATE_LIMITED : state,
        rate: rates?.records ?? null,
        byteRate: rates?.bytes ?? null,
      };
    });
    const missed = new Set(unmeasured(report));
    // An old lag would pass for a current one in the sums.
    const shown = partitions.map((row) =>
      missed.has(row.facts) ? asOld({ ...row, lag: null, lagSeconds: null }) : row,
    );
    return { report, flowId, partitions: shown };
  }
}
