// What each state means to someone on call: how it is coloured, and how soon it is listed.

/** @typedef {'bad' | 'warn' | 'mark' | 'good' | 'quiet'} Tone */

export const FAILED_OVER = 'failed over';
export const NOT_MOVED = 'marked but not moved';
export const LEFT_OUT = 'left out';
export const NOT_READY = 'not ready';
export const NOT_KNOWN = 'unknown';
export const RATE_LIMITED = 'rate-limited';
export const PADDING = 'padding';

/** @type {[Tone, string[]][]} */
const TONES = [
  ['bad', ['blocked', 'failed', 'down', 'silent', 'abandoned', NOT_MOVED, NOT_READY]],
  ['warn', [LEFT_OUT, RATE_LIMITED, PADDING, 'unassigned', 'skipped', 'inexact', 'incomplete', 'refused']],
  ['mark', [FAILED_OVER]],
  ['good', ['copying', 'merging', 'running', 'exact']],
];
const TONE_OF = new Map(TONES.flatMap(([tone, states]) => states.map((state) => [state, tone])));

const URGENT = [
  'blocked',
  'down',
  NOT_MOVED,
  NOT_READY,
  LEFT_OUT,
  'skipped',
  FAILED_OVER,
  'paused',
  RATE_LIMITED,
  PADDING,
];

/** @param {string} state */
export const toneOf = (state) => TONE_OF.get(state) ?? 'quiet';

/**
 * A row of a higher urgency comes first, whatever the table is sorted by.
 * @param {string} state
 */
export const urgencyOf = (state) => (URGENT.includes(state) ? URGENT.length - URGENT.indexOf(state) : 0);

/**
 * Someone ordered it, so it is no fault.
 * @param {Api.Problem} problem
 */
export const isMark = (problem) => problem.kind === 'failed_over' || problem.kind === 'paused';
