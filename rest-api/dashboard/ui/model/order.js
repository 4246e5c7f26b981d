// Sends one order, and follows it to its end.

import { ApiError, call, get, messageOf } from '../core/api.js';
import { refreshFeeds } from '../core/feed.js';
import { redraw } from '../core/redraw.js';

const PAUSE_MS = 1000;

/** `crypto.randomUUID` is missing on plain HTTP. */
function newId() {
  const parts = [...crypto.getRandomValues(new Uint32Array(2))];
  return `ui-${parts.map((part) => part.toString(36)).join('')}`;
}

export class FollowedOrder {
  /** @type {Api.Order | undefined} */
  order;
  /** Why `order` is missing, or may be out of date. */
  trouble = '';
  #isSending = false;
  #round = 0;
  #base;
  #id;

  /** @param {string} mountPath */
  constructor(mountPath, id = newId()) {
    this.#base = `${mountPath}/tain/v1`;
    this.#id = id;
  }

  get isUnderWay() {
    return this.#isSending || this.order?.state === 'running';
  }

  /**
   * It keeps its id, so sending it again is harmless.
   * @param {string} command
   * @param {Api.OrderOptions} options
   */
  async send(command, options) {
    if (this.#isSending) return;
    const round = ++this.#round;
    [this.#isSending, this.order, this.trouble] = [true, undefined, ''];
    redraw();
    try {
      this.order = await call('POST', `${this.#base}/${command}?wait=1`, { ...options, id: this.#id }, [422]);
    } catch (error) {
      const isRefusal = error instanceof ApiError && error.status !== undefined && error.status < 500;
      this.trouble = messageOf(error) + (isRefusal || options.dry_run ? '' : '. The order may have been taken even so');
    }
    this.#isSending = false;
    if (!options.dry_run) refreshFeeds();
    redraw();
    if (this.isUnderWay) await this.#follow(round);
    if (!options.dry_run) refreshFeeds();
  }

  /** For an order that was sent earlier. */
  follow() {
    return this.#follow(++this.#round);
  }

  /** The order itself goes on. */
  stopFollowing() {
    this.#round++;
  }

  /** @param {number} round */
  async #follow(round) {
    while (round === this.#round) {
      try {
        const order = await get(`${this.#base}/orders/${encodeURIComponent(this.#id)}`);
        if (round === this.#round) [this.order, this.trouble] = [order, ''];
      } catch (error) {
        if (round === this.#round) this.trouble = messageOf(error);
      }
      redraw();
      if (this.order && !this.isUnderWay) return;
      await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
    }
  }
}
