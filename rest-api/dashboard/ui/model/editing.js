// A connector's config as text to edit, with no secret in it, and the changes that an edited text asks for.

import { parseSettings } from './settings.js';

export const HIDDEN = '[hidden]';

/** Wider than the worker's own rule: a value hidden for nothing can still be replaced. */
const SECRET_KEY = /pas+w|pass|pwd|secre|token|credential|jaas|auth|sasl|ssl|key|user.info|certificate/i;
const PUBLIC_KEY = /\.(mechanism|protocol|type|location|converter|class|enabled)$/i;
const SECRET_VALUE = /(password|secret|jaas\.config)\s*=|private\s*key|:.*@|:\/\/.*\?/is;

/**
 * @param {string} key
 * @param {string} value
 */
const isSecret = (key, value) => (SECRET_KEY.test(key) && !PUBLIC_KEY.test(key)) || SECRET_VALUE.test(value);

/**
 * Lines, or JSON where lines would change a key or a value.
 * @param {Record<string, string>} config
 */
export function editableText(config) {
  const entries = Object.entries(config)
    .sort(([one], [other]) => one.localeCompare(other))
    .map(([key, value]) => /** @type {const} */ ([key, isSecret(key, value ?? '') ? HIDDEN : (value ?? '')]));
  const fitLines = entries.every(([key, value]) => /^[\w.>-]+$/.test(key) && /^(\S(.*\S)?)?$/.test(value));
  if (fitLines) return entries.map(([key, value]) => `${key}=${value}\n`).join('');
  return JSON.stringify(Object.fromEntries(entries), null, 2);
}

/**
 * Only what differs, so that a secret stays as it is, and so does a key that someone else has changed meanwhile.
 * @param {string} before
 * @param {string} after
 * @returns {Record<string, string | null>}
 * @throws {Error}
 */
export function patchBetween(before, after) {
  const [old, edited] = [parseSettings(before), parseSettings(after)];
  const changed = [...edited].filter(([key, value]) => old.get(key) !== value);
  const [unknown] = changed.find(([, value]) => value.includes(HIDDEN)) ?? [];
  if (unknown) throw new Error(`Give the whole value of ${unknown}: ${HIDDEN} only keeps a value as it is`);
  const removed = [...old.keys()].filter((key) => !edited.has(key));
  return Object.fromEntries([...changed, ...removed.map((key) => [key, null])]);
}
