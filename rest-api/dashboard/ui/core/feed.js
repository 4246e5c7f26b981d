// Keeps asking for whatever the page shows, and knows how old each answer is.

import { messageOf } from './api.js';
import { redraw } from './redraw.js';

const PAUSE_MS = 2000;
const HIDDEN_PAUSE_MS = 15_000;
/** A slow answer earns a longer pause, so that an open dashboard never keeps a worker busy. */
const PAUSE_PER_WAIT = 3;
const LONGEST_PAUSE_MS = 20_000;
const OVERDUE_MS = 10_000;

/** @type {Map<string, Feed<any>>} */
const feeds = new Map();
/** @type {Set<string>} */
const used = new Set();

/** @template T */
export class Feed {
  /** @type {T | undefined} The last good answer, which a failure leaves in place. */
  value;
  /** @type {number | undefined} When that answer came. */
  at;
  /** @type {string | undefined} */
  #error;
  /** @type {number | undefined} */
  #askedAt;
  #timer = 0;
  #isClosed = false;
  #load;
  #pause;

  /**
   * @param {() => Promise<T>} load
   * @param {number} pause
   */
  constructor(load, pause) {
    this.#load = load;
    this.#pause = pause;
  }

  /** Why the last request failed. */
  get error() {
    return this.#error;
  }

  /** Why `value` cannot be taken as current. */
  get trouble() {
    const isOverdue = this.#askedAt !== undefined && Date.now() - this.#askedAt > OVERDUE_MS;
    return this.#error ?? (isOverdue ? 'The worker does not answer' : undefined);
  }

  async refresh() {
    if (this.#askedAt !== undefined) return;
    clearTimeout(this.#timer);
    const askedAt = (this.#askedAt = Date.now());
    try {
      this.value = await this.#load();
      this.at = Date.now();
      this.#error = undefined;
    } catch (error) {
      this.#error = messageOf(error);
    }
    this.#askedAt = undefined;
    if (this.#isClosed) return;
    const earned = Math.min((Date.now() - askedAt) * PAUSE_PER_WAIT, LONGEST_PAUSE_MS);
    const pause = Math.max(this.#pause, earned, document.hidden ? HIDDEN_PAUSE_MS : 0);
    this.#timer = setTimeout(() => this.refresh(), pause);
    redraw();
  }

  close() {
    this.#isClosed = true;
    clearTimeout(this.#timer);
  }
}

/**
 * The feed called `key`, which runs for as long as each drawing asks for it.
 * @template T
 * @param {string} key
 * @param {() => Promise<T>} load Only the first call's is used.
 * @returns {Feed<T>}
 */
export function watch(key, load, pause = PAUSE_MS) {
  used.add(key);
  let feed = feeds.get(key);
  if (!feed) {
    feeds.set(key, (feed = new Feed(load, pause)));
    feed.refresh();
  }
  return feed;
}

export function closeUnusedFeeds() {
  for (const [key, feed] of feeds) {
    if (used.has(key)) continue;
    feed.close();
    feeds.delete(key);
  }
  used.clear();
}

export function refreshFeeds() {
  feeds.forEach((feed) => feed.refresh());
}

document.addEventListener('visibilitychange', () => document.hidden || refreshFeeds());
