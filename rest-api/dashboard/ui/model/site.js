// All that the pages know, gathered from the feeds that run on every page.

import { get } from '../core/api.js';
import { watch } from '../core/feed.js';
import { Memo } from '../core/memo.js';
import { clusterProblems, flowsOf } from './flows.js';
import { LagReader } from './lag.js';
import { loadState } from './mount.js';
import { watchReadiness } from './readiness.js';

/**
 * @typedef {import('./flows.js').Flow} Flow
 * @typedef {import('./mount.js').Mount} Mount
 * @typedef {import('./mount.js').MountState} MountState
 * @typedef {{mount: Mount, state: MountState, flows: Flow[]}} Cluster
 * @typedef {object} Picture
 * @property {Cluster[]} clusters
 * @property {Flow[]} allFlows
 * @property {Flow[]} flows The chosen one, or all.
 * @property {import('./connectors.js').Problem[]} workerProblems Those that belong to no single flow.
 * @property {number} problemCount Of all flows, chosen or not.
 * @property {import('./topics.js').Topic[]} topics
 * @property {import('./lag.js').Partition[]} partitions
 * @typedef {object} Freshness
 * @property {boolean} mayWrite
 * @property {boolean} isLoaded
 * @property {boolean} isStarting Some worker cannot yet say which connectors there are.
 * @property {Map<Flow, import('./readiness.js').Judgement>} judgements Of all flows that copy.
 * @property {{cause: string, since?: number} | undefined} stale
 * @property {number} now By the worker's clock, for the age of what it reports.
 * @typedef {Picture & Freshness} Site
 */

const LAYOUT_PAUSE_MS = 10_000;

/** @returns {Promise<{mayWrite: boolean, mounts: Mount[]}>} */
async function loadLayout() {
  /** @type {[{may_write: boolean}, Api.Flow[]]} */
  const [rights, flows] = await Promise.all([get('/tain/v1/access'), get('/tain/v1/flows')]);
  const mounts = flows.length ? flows.map((flow) => ({ path: flow.path, flow })) : [{ path: '' }];
  return { mayWrite: rights.may_write, mounts };
}

/** @param {Mount} mount */
function watchMount(mount) {
  const reader = new LagReader(mount);
  return {
    mount,
    state: watch(`state ${mount.path}`, () => loadState(mount)),
    lag: watch(`lag ${mount.path}`, () => reader.read()),
  };
}

/** @type {Memo<Picture>} */
const picture = new Memo();

/**
 * @param {ReturnType<typeof watchMount>[]} watched
 * @param {string} chosenFlow
 * @returns {Picture}
 */
function pictureOf(watched, chosenFlow) {
  const clusters = watched.flatMap(({ mount, state: { value: state }, lag }) =>
    state ? [{ mount, state, flows: flowsOf(mount, state, lag.value) }] : [],
  );
  const allFlows = clusters.flatMap(({ flows }) => flows).sort((one, other) => +other.copies - +one.copies);
  const chosen = allFlows.filter(({ id }) => id === chosenFlow);
  const flows = chosen.length ? chosen : allFlows;
  const workerProblems = clusters.flatMap(({ mount, state }) => (mount.flow ? [] : clusterProblems(state)));
  return {
    clusters,
    allFlows,
    flows,
    workerProblems,
    problemCount: allFlows.reduce((sum, { problems }) => sum + problems.length, workerProblems.length),
    topics: flows.flatMap(({ topics }) => topics),
    partitions: flows.flatMap(({ partitions }) => partitions),
  };
}

/**
 * @param {string} chosenFlow
 * @returns {Site}
 */
export function watchSite(chosenFlow) {
  const layout = watch('layout', loadLayout, LAYOUT_PAUSE_MS);
  const watched = layout.value?.mounts.map(watchMount) ?? [];
  const feeds = layout.value ? watched.flatMap(({ state, lag }) => [state, lag]) : [layout];
  const [troubled] = feeds.filter((feed) => feed.trouble).sort((one, other) => (one.at ?? 0) - (other.at ?? 0));
  const timed = watched.find(({ lag }) => lag.value)?.lag;
  const known = picture.of([chosenFlow, ...feeds.map((feed) => feed.value)], () => pictureOf(watched, chosenFlow));
  return {
    ...known,
    judgements: new Map(known.allFlows.filter(({ copies }) => copies).map((flow) => [flow, watchReadiness(flow)])),
    isStarting: watched.some(({ state }) => !state.value || state.value.unavailable),
    mayWrite: layout.value?.mayWrite ?? false,
    isLoaded: watched.some(({ state }) => state.value),
    stale: troubled && { cause: troubled.trouble ?? '', since: troubled.at },
    now: Date.now() + (timed?.value && timed.at ? timed.value.at - timed.at : 0),
  };
}
