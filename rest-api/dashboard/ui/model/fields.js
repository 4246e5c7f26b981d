// The fields of the form for new connectors, and the settings that their values stand for.

import { roleOf } from './connectors.js';
import { CLASS, SIDES, WHOLE_FLOW, classOf, registryKey } from './draft.js';
import { LOGINS, loginKeys, loginSettings, takesPassword } from './login.js';

/**
 * @typedef {object} Field
 * @property {string} key
 * @property {string} label
 * @property {string} [hint]
 * @property {string[]} [roles]
 * @property {[string, string][]} [options]
 * @property {import('../core/dom.js').Props} [props]
 */

/** @type {[string, string][]} */
export const CLASSES = [
  [WHOLE_FLOW, 'Whole flow: all that it needs of those below'],
  [classOf('Source'), 'Source: copies topics'],
  [classOf('Checkpoint'), 'Checkpoint: translates groups'],
  [classOf('Heartbeat'), 'Heartbeat: emits heartbeats'],
  [classOf('Schema'), 'Schema: copies a schema registry'],
];

/** @type {Field[]} */
const FIELDS = [
  { key: 'topics', label: 'Topics', hint: '.*', roles: [WHOLE_FLOW, 'source', 'checkpoint', 'schema'] },
  { key: 'groups', label: 'Groups', hint: '.*', roles: [WHOLE_FLOW, 'checkpoint'] },
  {
    key: 'sync.group.offsets.enabled',
    label: 'Commit for the groups on the target',
    roles: [WHOLE_FLOW, 'checkpoint'],
    options: [
      ['', 'Only at a failover'],
      ['true', 'All the time'],
    ],
  },
  ...SIDES.map((side) => ({
    key: registryKey(side),
    label: `The ${side}’s schema registry`,
    hint: 'None',
    roles: [WHOLE_FLOW, 'source', 'schema'],
  })),
];

/**
 * Those that the chosen kind of connector has.
 * @param {Map<string, string>} values By field.
 */
export function flowFields(values) {
  const role = roleOf(values.get(CLASS) ?? '');
  return FIELDS.filter(({ roles }) => roles?.includes(role) ?? true);
}

/**
 * @param {string} side
 * @param {Map<string, string>} values
 * @returns {Field[]}
 */
export function clusterFields(side, values) {
  const keys = loginKeys(side);
  const login = values.get(keys.login) ?? '';
  const account = [
    { key: keys.user, label: 'User' },
    { key: keys.password, label: 'Password', props: { type: 'password', autocomplete: 'new-password' } },
  ];
  const authorities = { key: keys.authorities, label: 'CA file on the workers, as PEM', hint: 'The system’s' };
  return [
    { key: `${side}.cluster.alias`, label: 'Alias' },
    { key: `${side}.cluster.bootstrap.servers`, label: 'Brokers', hint: 'host:9092' },
    { key: keys.login, label: 'Login', options: LOGINS },
    ...(takesPassword(login) ? account : []),
    ...(login ? [authorities] : []),
  ];
}

/**
 * @param {Map<string, string>} values
 * @param {Map<string, string>} more Settings that override the fields.
 * @returns {Record<string, string>}
 */
export function settingsOf(values, more) {
  const ofClusters = SIDES.flatMap((side) => [`${side}.cluster.alias`, `${side}.cluster.bootstrap.servers`]);
  const keys = ['name', CLASS, ...ofClusters, ...flowFields(values).map(({ key }) => key)];
  const typed = keys.map((key) => [key, values.get(key)?.trim()]).filter(([, value]) => value);
  return Object.fromEntries([...typed, ...SIDES.flatMap((side) => loginSettings(side, values)), ...more]);
}
