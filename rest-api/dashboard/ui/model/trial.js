// Has the worker check what the form for new connectors holds: first the settings, and then on the clusters.

import { call, get } from '../core/api.js';
import { CLASS, configsOf, faultsOf } from './draft.js';

/**
 * @typedef {[key: string, message: string]} Fault
 * @typedef {object} Trial
 * @property {Fault[]} errors
 * @property {Fault[]} warnings
 * @property {Api.Preview} [preview] Only once the settings are valid, so its errors are those of the clusters.
 */

/**
 * @param {string} mount
 * @param {Record<string, string>} settings
 * @param {(name: string) => boolean} isOurs Whether the form itself has created that connector.
 * @returns {Promise<Trial>}
 */
export async function trySettings(mount, settings, isOurs) {
  const configs = configsOf(settings);
  /** @type {[string[], ...Api.Validation[]]} */
  const [names, ...validations] = await Promise.all([
    get(`${mount}/connectors`),
    ...configs.map((config) =>
      call('PUT', `${mount}/connector-plugins/${encodeURIComponent(config[CLASS] ?? '')}/config/validate`, config),
    ),
  ]);
  const taken = names.filter((name) => !isOurs(name));
  const errors = faultsOf(settings, taken);
  for (const { value } of validations.flatMap(({ configs }) => configs)) {
    for (const error of value.errors) errors.push([value.name, error]);
  }
  if (errors.length > 0) return { errors, warnings: [] };
  // Of a whole flow that is the source connector, which uses every login that the others do.
  /** @type {Api.Preview} */
  const preview = await call('POST', `${mount}/tain/v1/preview`, configs[0]);
  const asFaults = (/** @type {Api.KeyFault[]} */ faults) =>
    faults.map(({ key, message }) => /** @type {Fault} */ ([key, message]));
  return { errors: asFaults(preview.errors), warnings: asFaults(preview.warnings), preview };
}
