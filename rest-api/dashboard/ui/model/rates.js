// Turns the counters of one connector's partitions into rates.

/** A task publishes its counters once a second, so a shorter span would make a steady rate jump about. */
const SPAN_MS = 10_000;

/**
 * @typedef {{records: number, bytes: number}} Amounts
 * @typedef {{at: number, counters: Map<string, Amounts>}} Reading
 */

export class RateMeter {
  /** @type {Reading[]} Oldest first. */
  #readings = [];

  /**
   * @param {number} at In milliseconds.
   * @param {Map<string, Amounts>} counters By partition.
   */
  add(at, counters) {
    this.#readings = this.#readings.filter((reading) => reading.at < at);
    this.#readings.push({ at, counters });
    while ((this.#readings[1]?.at ?? at) <= at - SPAN_MS) this.#readings.shift();
  }

  /**
   * Per second, since the counters last fell, as they do when the partition changes its task.
   * @param {string} partition
   * @returns {Amounts | undefined}
   */
  rate(partition) {
    const newest = this.#readings.at(-1);
    const last = newest?.counters.get(partition);
    if (!newest || !last) return undefined;
    let [first, since] = [last, newest.at];
    for (const { at, counters } of [...this.#readings].reverse()) {
      const earlier = counters.get(partition);
      if (!earlier || earlier.records > first.records || earlier.bytes > first.bytes) break;
      [first, since] = [earlier, at];
    }
    const seconds = (newest.at - since) / 1000;
    if (seconds === 0) return undefined;
    return { records: (last.records - first.records) / seconds, bytes: (last.bytes - first.bytes) / seconds };
  }
}
