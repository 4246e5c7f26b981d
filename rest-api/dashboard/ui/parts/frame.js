// What surrounds every page: the way to the others, the state of the whole, and the warning that data is stale.

import { h, valueOf } from '../core/dom.js';
import { age, clock, counted } from '../core/format.js';
import { adjust, link } from '../core/route.js';
import { isDark, switchTheme } from '../core/theme.js';
import { rankOf } from '../model/readiness.js';
import { createButton } from './create.js';
import { overlays } from './dialog.js';
import { button, flowName, nothing } from './labels.js';
import { VERDICT_TONES } from './readiness.js';
import { showHelp } from './shortcuts.js';

/**
 * @typedef {import('../model/site.js').Site} Site
 * @typedef {import('../core/route.js').Route} Route
 * @typedef {{id: string, title: string, view: (site: Site, route: Route) => import('../core/dom.js').Child}} Page
 */

const VERDICT_TEXTS = {
  source_down: 'Source down',
  not_ready: 'Not ready',
  unknown: 'Readiness unknown',
  failed_over: 'Failed over',
};

/**
 * @param {Site} site
 * @param {Route} route
 * @param {Page[]} pages
 * @param {Page} current
 */
export function frame(site, route, pages, current) {
  const tab = (/** @type {Page} */ { id, title }) =>
    h('a', { href: link({ page: id, flow: route.flow }), 'aria-current': id === current.id && 'page' }, title);
  const { tone, text } = verdict(site);
  const readOnly = h('span.tag', { title: 'Set tain.rest.access=full to allow changes' }, 'read-only');
  return [
    h(
      'header',
      {},
      h('h1', {}, h('img', { src: 'icon.svg', alt: '' }), 'Tain'),
      h('nav', {}, pages.map(tab)),
      site.allFlows.length > 1 && flowChoice(site),
      h('a.badge.verdict', { href: link({ page: 'flows' }), 'data-tone': tone }, text),
      site.isLoaded && (site.mayWrite ? createButton(site.clusters) : readOnly),
      button(isDark() ? 'Light' : 'Dark', switchTheme, { title: 'Switch the theme' }),
      button('?', showHelp, { 'aria-label': 'Keyboard shortcuts' }),
    ),
    site.stale && staleWarning(site.stale),
    h(
      'main',
      { key: current.id, tabindex: -1, 'data-page': current.id, 'data-stale': Boolean(site.stale) },
      site.isLoaded ? current.view(site, route) : !site.stale && nothing('Asking the worker…'),
    ),
    overlays(),
  ];
}

/**
 * A tab in the background shows no more than this.
 * @param {Site} site
 * @param {Page} page
 */
export function windowTitle(site, page) {
  const { tone, text } = verdict(site);
  return [tone !== 'good' && text, page.title, 'Tain'].filter(Boolean).join(' · ');
}

/**
 * @param {Site} site
 * @returns {{tone: import('../model/states.js').Tone, text: string}}
 */
function verdict({ stale, isLoaded, problemCount, allFlows, judgements }) {
  if (stale) return { tone: 'warn', text: 'Stale' };
  if (!isLoaded) return { tone: 'quiet', text: 'Loading' };
  if (problemCount > 0) return { tone: 'bad', text: counted(problemCount, 'problem') };
  const atRest = allFlows.flatMap(({ connectors }) => connectors).filter(({ isAtRest }) => isAtRest).length;
  if (atRest > 0) return { tone: 'quiet', text: `${counted(atRest, 'connector')} paused or stopped` };
  const [worst] = [...judgements.values()]
    .map(({ verdict }) => verdict)
    .sort((one, other) => rankOf(one) - rankOf(other));
  if (worst && worst !== 'ready') return { tone: VERDICT_TONES[worst], text: VERDICT_TEXTS[worst] };
  return { tone: worst ? 'good' : 'quiet', text: 'No problems' };
}

/** @param {Site} site */
function flowChoice({ allFlows, flows }) {
  const onchange = (/** @type {Event} */ event) => adjust({ flow: valueOf(event), topic: '' });
  return h(
    'select',
    { 'aria-label': 'Flow', value: flows.length === 1 ? flows[0]?.id : '', onchange },
    h('option', { value: '' }, 'All flows'),
    allFlows.map(({ id }) => h('option', { key: id, value: id }, flowName(id))),
  );
}

/** @param {{cause: string, since?: number}} stale */
function staleWarning({ cause, since }) {
  // The age stays outside the alert, or a screen reader would read it out every second.
  return h(
    'p.stale',
    {},
    h('span', { role: 'alert' }, h('strong', {}, since ? 'This data is stale.' : 'Data is missing.'), ` ${cause}.`),
    since !== undefined && ` What you see is from ${clock(since)}, ${age(Date.now() - since)} ago.`,
    ' The page keeps trying.',
  );
}
