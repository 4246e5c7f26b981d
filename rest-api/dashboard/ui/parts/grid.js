// A table of any length that can be searched, sorted and walked by keyboard. Only the rows in sight are drawn.

import { h } from '../core/dom.js';
import { Memo } from '../core/memo.js';
import { redraw } from '../core/redraw.js';
import { urgencyOf } from '../model/states.js';
import { nothing } from './labels.js';

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {string} width A CSS grid track.
 * @property {(row: Row) => string | number | null} value What it is sorted by. Text is also searched.
 * @property {(row: Row) => import('../core/dom.js').Child} [cell] By default, the value.
 * @property {boolean} [isFigure]
 */

/** The header is as high as a row. */
const ROW_PX = 30;
const SPARE_ROWS = 8;
const byName = new Intl.Collator('en', { numeric: true }).compare;

/** @template {{id: string, state?: string}} Row */
export class Grid {
  /** @type {Column<Row> | undefined} */
  #sortedBy;
  #direction = 1;
  /** @type {string | undefined} */
  #selectedId;
  /** @type {Memo<Row[]>} */
  #arranged = new Memo();
  #id;
  #open;

  /**
   * @param {string} id Also what the rows are called.
   * @param {(row: Row) => void} [open] For Enter and a double click.
   */
  constructor(id, open) {
    this.#id = id;
    this.#open = open;
  }

  /**
   * @param {Row[]} all In their natural order.
   * @param {Column<Row>[]} columns
   */
  view(all, columns, search = '') {
    const rows = this.#arranged.of([all, columns, search, this.#sortedBy, this.#direction], () =>
      sorted(matching(all, columns, search), this.#sortedBy, this.#direction),
    );
    const position = Math.max(
      rows.findIndex(({ id }) => id === this.#selectedId),
      0,
    );
    const inSight = Math.ceil(innerHeight / ROW_PX) + 2 * SPARE_ROWS;
    const scrolledPast = Math.floor((document.getElementById(this.#id)?.scrollTop ?? 0) / ROW_PX);
    const first = Math.max(Math.min(scrolledPast - SPARE_ROWS, rows.length - inSight), 0);
    const style = { gridTemplateColumns: columns.map(({ width }) => width).join(' '), height: `${ROW_PX}px` };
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
      rows.length === 0 && nothing(all.length ? `None of the ${this.#id} matches the search.` : `No ${this.#id}.`),
    );
    return { markup, shown: rows.length, selected: rows[position] };
  }

  /** @param {Column<Row>} column */
  #heading(column) {
    const isSorted = column === this.#sortedBy;
    const onclick = () => {
      this.#direction = isSorted ? -this.#direction : column.isFigure ? -1 : 1;
      this.#sortedBy = column;
      this.#selectedId = undefined;
      document.getElementById(this.#id)?.scrollTo({ top: 0 });
      redraw();
    };
    const order = isSorted && (this.#direction > 0 ? 'ascending' : 'descending');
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
      'aria-rowindex': position + 2,
      'aria-selected': String(isSelected),
      onclick: () => this.#select(row),
      ondblclick: () => this.#open?.(row),
    };
    const cells = columns.map(({ value, cell, isFigure }) =>
      h(isFigure ? 'div.figure' : 'div', { role: 'gridcell' }, cell ? cell(row) : String(value(row) ?? '')),
    );
    return h('div.row', props, cells);
  }

  /** @param {Row} row */
  #select(row) {
    this.#selectedId = row.id;
    redraw();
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
    this.#select(row);
    if (event.key === 'Enter') this.#open?.(row);
  }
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
      .map(({ value }) => value(row))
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
