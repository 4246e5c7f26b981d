// Figures as people read them. What is not known is a dash, and never a zero.

/** @typedef {number | null | undefined} Figure */

export const UNKNOWN = '–';

const WHOLE = new Intl.NumberFormat('en');
const SHORT = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const ROUNDED = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 });
const BYTE_UNITS = ['B', 'kB', 'MB', 'GB', 'TB'];

/**
 * @param {(value: number) => string} format
 * @returns {(value: Figure) => string}
 */
const ifKnown = (format) => (value) => (typeof value === 'number' ? format(value) : UNKNOWN);

export const count = ifKnown((value) => WHOLE.format(value));

export const short = ifKnown((value) => SHORT.format(value < 10 ? Math.ceil(value * 10) / 10 : Math.round(value)));

export const byteRate = ifKnown((value) => {
  const power = BYTE_UNITS.findIndex((_, index) => value < 999.5 * 1000 ** index || index === BYTE_UNITS.length - 1);
  return `${ROUNDED.format(power ? value / 1000 ** power : Math.round(value))} ${BYTE_UNITS[power]}/s`;
});

export const duration = ifKnown((seconds) => {
  if (seconds < 10) return `${Math.max(0, Math.round(seconds * 10) / 10)} s`;
  const whole = Math.round(seconds);
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return twoUnits(whole, 60, 'min', 's');
  if (whole < 86_400) return twoUnits(Math.floor(whole / 60), 60, 'h', 'min');
  if (whole >= 864_000) return `${count(Math.floor(whole / 86_400))} d`;
  return twoUnits(Math.floor(whole / 3600), 24, 'd', 'h');
});

/**
 * @param {number} amount In the smaller unit.
 * @param {number} ratio
 * @param {string} larger
 * @param {string} smaller
 */
function twoUnits(amount, ratio, larger, smaller) {
  return `${Math.floor(amount / ratio)} ${larger}${amount % ratio ? ` ${amount % ratio} ${smaller}` : ''}`;
}

/** @param {number} milliseconds */
export const age = (milliseconds) => duration(Math.round(milliseconds / 1000));

/** @param {number} milliseconds Since the epoch. */
export const clock = (milliseconds) => new Date(milliseconds).toLocaleTimeString('en-GB');

/**
 * @param {number} amount
 * @param {string} noun
 */
export const counted = (amount, noun) => `${count(amount)} ${noun}${amount === 1 ? '' : 's'}`;
