// A cluster of workers behind one path of the API: a Connect cluster, or one flow of dedicated mode.

import { ApiError, get } from '../core/api.js';

/**
 * @typedef {{path: string, flow?: Api.Flow}} Mount
 * @typedef {object} MountState
 * @property {Api.Cluster} cluster
 * @property {Api.Connector[]} connectors
 * @property {Api.Reports} reports
 * @property {string} [unavailable] Why the worker has not started.
 */

/**
 * Names the flow that a connector between two aliases belongs to.
 * @param {Mount} mount
 * @param {{source: string, target: string}} aliases
 */
export function flowIdOf({ flow }, aliases) {
  const { source, target } = flow ?? aliases;
  return `${source}->${target}`;
}

/**
 * A worker that has not reached Kafka says why. That is news about it, and no failure to get news.
 * @param {unknown} error
 * @returns {error is ApiError}
 */
export const isStarting = (error) => error instanceof ApiError && error.status === 503;

/**
 * @param {Mount} mount
 * @returns {Promise<MountState>}
 */
export async function loadState({ path }) {
  const [cluster, reports, listed] = await Promise.all([
    get(`${path}/tain/v1/cluster`),
    get(`${path}/tain/v1/connectors?taskDetails=false`),
    listConnectors(path),
  ]);
  return { cluster, reports, ...listed };
}

/** @param {string} path */
async function listConnectors(path) {
  try {
    // Asked for together, they would leave out a connector that has never run.
    const [infos, statuses] = await Promise.all(
      ['info', 'status'].map((part) => get(`${path}/connectors?expand=${part}`)),
    );
    return {
      connectors: Object.entries(infos).map(([name, { info }]) => ({
        name,
        config: info.config,
        status: statuses[name]?.status,
      })),
    };
  } catch (error) {
    if (isStarting(error)) return { connectors: [], unavailable: error.message };
    throw error;
  }
}
