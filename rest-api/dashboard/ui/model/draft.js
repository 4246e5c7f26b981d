// Turns what the form for new connectors holds into their configs, and finds the faults that need no worker.

export const CLASS = 'connector.class';
export const WHOLE_FLOW = 'flow';
export const SIDES = ['source', 'target'];

const ROLES = ['Source', 'Checkpoint', 'Heartbeat'];

/** @param {string} role */
export const classOf = (role) =>
  `${role === 'Schema' ? 'tain' : 'org.apache.kafka.connect'}.mirror.Mirror${role}Connector`;

/** @param {string} side */
export const registryKey = (side) => `${side}.cluster.schema.registry.url`;

/**
 * Each connector of a whole flow gets every setting, since readiness goes by the source connector's `groups`.
 * @param {Record<string, string>} settings
 * @returns {Record<string, string>[]}
 */
export function configsOf(settings) {
  if (settings[CLASS] !== WHOLE_FLOW) return [settings];
  // With both registries named, the records wait for the schemas.
  const roles = SIDES.every((side) => settings[registryKey(side)]) ? [...ROLES, 'Schema'] : ROLES;
  return roles.map((role) => ({ ...settings, [CLASS]: classOf(role), name: `${settings.name}-${role.toLowerCase()}` }));
}

/**
 * @param {Record<string, string>} settings
 * @param {string[]} takenNames
 * @returns {[key: string, fault: string][]}
 */
export function faultsOf(settings, takenNames) {
  /** @type {[string, string][]} */
  const faults = settings.name ? [] : [['name', 'Give it a name']];
  for (const { name = '' } of configsOf(settings)) {
    if (takenNames.includes(name)) faults.push(['name', `There is a connector ${name} already`]);
  }
  for (const side of SIDES) {
    const alias = `${side}.cluster.alias`;
    if (/^[^$]*[^\w.$-][^$]*$/.test(settings[alias] ?? '')) {
      faults.push([alias, 'It goes into topic names, so it takes only letters, digits, dots, _ and -']);
    }
    // They may also be given to single clients, or to all.
    const hasBrokers = Object.keys(settings).some(
      (key) => key.endsWith('bootstrap.servers') && (key.startsWith(side) || !/^(source|target)\./.test(key)),
    );
    const isNeeded = side === 'target' || !settings[CLASS]?.includes('Heartbeat');
    if (isNeeded && !hasBrokers) faults.push([`${side}.cluster.bootstrap.servers`, 'Give at least one host:port']);
  }
  return faults;
}
