// Draws the whole page from what is known, whenever that changes.

import { messageOf } from './core/api.js';
import { h, render } from './core/dom.js';
import { closeUnusedFeeds } from './core/feed.js';
import { onRedraw, redraw } from './core/redraw.js';
import { currentRoute } from './core/route.js';
import { watchSite } from './model/site.js';
import { flowsPage } from './pages/flows.js';
import { groupsPage } from './pages/groups.js';
import { partitionsPage } from './pages/partitions.js';
import { topicsPage } from './pages/topics.js';
import { workersPage } from './pages/workers.js';
import { frame, windowTitle } from './parts/frame.js';
import { focusNewContent, listenForShortcuts } from './parts/shortcuts.js';

const PAGES = [flowsPage, topicsPage, partitionsPage, groupsPage, workersPage];

const app = /** @type {Element} */ (document.getElementById('app'));

function draw() {
  const route = currentRoute();
  const site = watchSite(route.flow);
  const page = PAGES.find(({ id }) => id === route.page) ?? flowsPage;
  render(app, frame(site, route, PAGES, page));
  document.title = windowTitle(site, page);
  focusNewContent();
  closeUnusedFeeds();
}

onRedraw(() => {
  try {
    draw();
  } catch (error) {
    // The last drawing would otherwise pass for current.
    const text = `This page cannot be drawn: ${messageOf(error)}. If the worker was upgraded, reload it.`;
    render(app, [h('p.stale', { role: 'alert' }, text)]);
    document.title = 'Broken · Tain';
    throw error;
  }
});

listenForShortcuts(PAGES);
addEventListener('hashchange', redraw);
addEventListener('resize', redraw);
// Ages grow even when nothing answers.
setInterval(redraw, 1000);
redraw();
