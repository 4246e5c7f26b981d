// The topics of a flow: those whose partitions are copied, and those that are left out.

import { LEFT_OUT, urgencyOf } from './states.js';
import { total } from './totals.js';

/**
 * @typedef {object} Place
 * @property {string} id
 * @property {string} flowId
 * @property {string} connector
 * @property {string} topic
 * @property {string | null} targetTopic
 * @property {string} state That of its most urgent partition.
 * @property {number | null} partitions
 * @property {boolean} isTwoWay
 * @property {boolean} isOld
 * @property {Api.Problem | null} problem
 * @typedef {Place & import('./totals.js').Totals} Topic
 */

/**
 * @param {string} flowId
 * @param {import('./connectors.js').Connector} connector
 * @param {import('./lag.js').Partition[]} partitions The connector's.
 * @returns {Topic[]}
 */
export function topicsOf(flowId, { name: connector, problems, twoWayTopics }, partitions) {
  const twoWay = new Set(twoWayTopics);
  const byTopic = Map.groupBy(partitions, ({ topic }) => topic);
  /** @type {Map<string, Api.Problem>} */
  const troubled = new Map();
  for (const problem of problems) {
    const { topic, partition } = problem;
    if (topic === undefined || partition !== undefined) continue;
    troubled.set(topic, problem);
    if (!byTopic.has(topic)) byTopic.set(topic, []);
  }
  return [...byTopic].map(([topic, own]) => {
    const worst = own.reduce(
      (one, other) => (urgencyOf(other.state) > urgencyOf(one?.state ?? '') ? other : one),
      own[0],
    );
    return {
      id: `${flowId} ${connector} ${topic}`,
      flowId,
      connector,
      topic,
      ...total(own),
      targetTopic: worst?.facts.target_topic ?? null,
      state: worst?.state ?? LEFT_OUT,
      partitions: own.length || null,
      isOld: own.some(({ isOld }) => isOld),
      isTwoWay: twoWay.has(topic),
      problem: worst?.problem ?? troubled.get(topic) ?? null,
    };
  });
}
