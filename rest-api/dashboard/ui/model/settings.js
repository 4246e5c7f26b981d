// Reads settings that a user typed or pasted.

/**
 * Takes `key=value` lines, in which a backslash is only a backslash, or a connector's JSON with or without its wrapper.
 * @param {string} text
 * @returns {Map<string, string>}
 * @throws {Error} With the place of the fault.
 */
export function parseSettings(text) {
  return text.trimStart().startsWith('{') ? fromJson(text) : fromLines(text);
}

/** @param {string} text */
function fromLines(text) {
  const settings = new Map();
  for (const [index, line] of text.split('\n').entries()) {
    if (/^\s*(#|$)/.test(line)) continue;
    const at = line.indexOf('=');
    const key = line.slice(0, Math.max(at, 0)).trim();
    if (!key) throw new Error(`Line ${index + 1} is not of the form key=value`);
    if (settings.has(key)) throw new Error(`Line ${index + 1} sets ${key} a second time`);
    settings.set(key, line.slice(at + 1).trim());
  }
  return settings;
}

/** @param {string} text */
function fromJson(text) {
  const parsed = JSON.parse(text);
  const { config, ...wrapper } = parsed;
  const isWrapped = typeof config === 'object' && config !== null && !Array.isArray(config);
  const stray = isWrapped && Object.keys(wrapper).find((key) => key !== 'name');
  if (stray) throw new Error(`Only name and config can be pasted here, and not ${stray}`);
  const settings = new Map();
  for (const [key, value] of Object.entries(isWrapped ? { ...config, ...wrapper } : parsed)) {
    if (typeof value === 'object') throw new Error(`The value of ${key} must be a string, a number or a boolean`);
    if (Number.isInteger(value) && !Number.isSafeInteger(value)) throw new Error(`Put the value of ${key} in quotes`);
    settings.set(key, String(value));
  }
  return settings;
}
