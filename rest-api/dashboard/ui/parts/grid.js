// A table of any length that can be searched, sorted and walked by keyboard. Only the rows in sight are drawn.

import { h } from '../core/dom.js';
import { Memo } from '../core/memo.js';
import { redraw } from '../core/redraw.js';
import { adjust, currentRoute } from '../core/route.js';
import { urgencyOf } from '../model/states.js';
import { nothing } from './labels.js';

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {string} width A CSS grid track.
 * @property {(row: Row) => string | number | null} value What it is sorted by. Text is also searched.
 * @property {(row: Row) => import('../core/dom.js').Child} [cell] By default, the value.
 * @property {(row: Row) => string | null} [alias] More text that is searched.
 * @property {boolean} [isName] It grows to hold the longest, since names may differ anywhere.
 * @property {boolean} [isFigure]
 */

/** The header is as high as a row. */
const ROW_PX = 30;
const SPARE_ROWS = 8;
const NAMES_MEASURED = 100;
const ruler = document.createElement('canvas').getContext('2d');
const byName = new Intl.Collator('en', { numeric: true }).compare;

/** @template {{id: string, state?: string, isOld?: boolean}} Row */
export class Grid {
  /** `sort` is a column's title, after a minus if it descends. */
  #place = { sort: '', row: '' };
  /** The address gets the row only when a key is let go, since browsers limit how often it may change. */
  #rowInAddress = '';
  /** @type {Memo<Row[]>} */
  #arranged = new Memo();
  /** @type {Memo<string>} */
  #tracks = new Memo();
  #id;
  #open;

  /**
   * @param {string} id Also what the rows are called. A table that has its page's id keeps its place in the address.
   * @param {(row: Row) => void} [open] For Enter and a double click.
   */
  constructor(id, open) {
    this.#id = id;
    this.#open = open;
  }

  #readAddress() {
    const { page, sort, row } = currentRoute();
    if (page !== this.#id) return;
    this.#place = { sort, row: row === this.#rowInAddress ? this.#place.row : row };
    this.#rowInAddress = row;
  }

  #writeAddress() {
    if (currentRoute().page === this.#id) adjust(this.#place);
    redraw();
  }

  /**
   * @param {Row[]} all In their natural order.
   * @param {Column<Row>[]} columns
   */
  view(all, columns, search = '') {
    this.#readAddress();
    const { sort } = this.#place;
    const sortedBy = columns.find(({ title }) => title === sort.replace(/^-/, ''));
    const rows = this.#arranged.of([all, columns, search, sort], () =>
      sorted(matching(all, columns, search), sortedBy, sort.startsWith('-') ? -1 : 1),
    );
    const position = Math.max(
      rows.findIndex(({ id }) => id === this.#place.row),
      0,
    );
    if (position > 0 && !document.querySelector(`#${this.#id} .rows .row`)) {
      queueMicrotask(() => document.getElementById(this.#id)?.scrollTo({ top: (position - 3) * ROW_PX }));
    }
    const inSight = Math.ceil(innerHeight / ROW_PX) + 2 * SPARE_ROWS;
    const scrolledPast = Math.floor((document.getElementById(this.#id)?.scrollTop ?? 0) / ROW_PX);
    const first = Math.max(Math.min(scrolledPast - SPARE_ROWS, rows.length - inSight), 0);
    const tracks = this.#tracks.of([all, columns], () => columns.map((column) => trackOf(column, all)).join(' '));
    const style = { gridTemplateColumns: tracks, height: `${ROW_PX}px` };
    const drawRow = (/** @type {Row} */ row, /** @type {number} */ offset) =>
      this.#row(row, first + offset, first + offset === position, columns, style);
    const props = {
      id: this.#id,
      role: 'grid',
      tabindex: 0,
      'aria-label': this.#id,
      'aria-rowcount': rows.length + 1,
      'aria-activedescendant': rows.length > 0 && `${this.#id}-${position}`,
      onscroll: redraw,
      onkeyup: () => this.#place.row !== this.#rowInAddress && this.#writeAddress(),
      onkeydown: (/** @type {KeyboardEvent} */ event) => this.#press(event, rows, position),
    };
    const markup = h(
      'div.grid',
      props,
      h(
        'div.row.head',
        { role: 'row', 'aria-rowindex': 1, style },
        columns.map((column) => this.#heading(column)),
      ),
      h(
        'div.rows',
        { role: 'rowgroup', style: { height: `${rows.length * ROW_PX}px`, paddingTop: `${first * ROW_PX}px` } },
        rows.slice(first, first + inSight).map(drawRow),
      ),
      rows.length === 0 &&
        nothing(all.length ? `None of the ${this.#id} matches the search.` : `No ${this.#id} are known.`),
    );
    return { markup, shown: rows.length, selected: rows[position] };
  }

  /** @param {Column<Row>} column */
  #heading(column) {
    const [up, down] = [column.title, `-${column.title}`];
    const { sort } = this.#place;
    const onclick = () => {
      this.#place = { sort: sort === up || (sort !== down && column.isFigure) ? down : up, row: '' };
      document.getElementById(this.#id)?.scrollTo({ top: 0 });
      this.#writeAddress();
    };
    const order = sort === up ? 'ascending' : sort === down && 'descending';
    return h(
      column.isFigure ? 'div.figure' : 'div',
      { key: column.title, role: 'columnheader', 'aria-sort': order },
      h('button', { type: 'button', onclick }, column.title),
    );
  }

  /**
   * @param {Row} row
   * @param {number} position
   * @param {boolean} isSelected
   * @param {Column<Row>[]} columns
   * @param {object} style
   */
  #row(row, position, isSelected, columns, style) {
    const props = {
      key: row.id,
      id: `${this.#id}-${position}`,
      role: 'row',
      style,
      'data-state': row.state,
      'data-old': row.isOld,
      'aria-rowindex': position + 2,
      'aria-selected': String(isSelected),
      onclick: () => this.#select(row, false),
      ondblclick: () => this.#open?.(row),
    };
    const cells = columns.map(({ value, cell, isFigure }) =>
      h(isFigure ? 'div.figure' : 'div', { role: 'gridcell' }, cell ? cell(row) : String(value(row) ?? '')),
    );
    return h('div.row', props, cells);
  }

  /**
   * @param {Row} row
   * @param {boolean} isKeyHeld
   */
  #select(row, isKeyHeld) {
    this.#place = { ...this.#place, row: row.id };
    if (isKeyHeld) redraw();
    else this.#writeAddress();
  }

  /**
   * @param {KeyboardEvent} event
   * @param {Row[]} rows
   * @param {number} position
   */
  #press(event, rows, position) {
    const grid = /** @type {Element} */ (event.currentTarget);
    if (event.target !== grid || event.ctrlKey || event.metaKey || event.altKey) return;
    const page = Math.floor(grid.clientHeight / ROW_PX) - 1;
    /** @type {Record<string, number>} */
    const steps = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1, PageDown: page, PageUp: -page, Enter: 0 };
    const step = { ...steps, End: Infinity, Home: -Infinity }[event.key];
    const next = Math.max(Math.min(position + (step ?? 0), rows.length - 1), 0);
    const row = rows[next];
    if (step === undefined || !row) return;
    event.preventDefault();
    grid.scrollTop = Math.min(Math.max(grid.scrollTop, (next + 2) * ROW_PX - grid.clientHeight), next * ROW_PX);
    this.#select(row, event.repeat);
    if (event.key === 'Enter') this.#open?.(row);
  }
}

/**
 * @template Row
 * @param {Column<Row>} column
 * @param {Row[]} rows
 */
function trackOf({ width, isName, value }, rows) {
  if (!isName || !ruler) return width;
  ruler.font = getComputedStyle(document.body).font;
  const names = rows.map((row) => String(value(row) ?? '')).sort((one, other) => other.length - one.length);
  const widest = Math.max(0, ...names.slice(0, NAMES_MEASURED).map((name) => ruler.measureText(name).width));
  return `minmax(max(10rem, ${Math.ceil(widest)}px + 3.5rem), 2fr)`;
}

/**
 * The rows whose text holds every word of `search`.
 * @template Row
 * @param {Row[]} rows
 * @param {Column<Row>[]} columns
 * @param {string} search
 */
function matching(rows, columns, search) {
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  if (words.length === 0) return rows;
  const searched = columns.filter(({ isFigure }) => !isFigure);
  return rows.filter((row) => {
    const text = searched
      .flatMap(({ value, alias }) => [value(row), alias?.(row)])
      .join(' ')
      .toLowerCase();
    return words.every((word) => text.includes(word));
  });
}

/**
 * Urgent rows come first, and unknown values last, in either direction.
 * @template {{state?: string}} Row
 * @param {Row[]} rows
 * @param {Column<Row> | undefined} column
 * @param {number} direction
 */
function sorted(rows, column, direction) {
  const keyed = rows.map((row) => ({ row, urgency: urgencyOf(row.state ?? ''), value: column?.value(row) ?? null }));
  keyed.sort(({ urgency, value: one }, { urgency: otherUrgency, value: other }) => {
    if (urgency !== otherUrgency) return otherUrgency - urgency;
    if (one === null || other === null) return Number(one === null) - Number(other === null);
    return direction * (typeof one === 'number' ? one - Number(other) : byName(one, String(other)));
  });
  return keyed.map(({ row }) => row);
}
