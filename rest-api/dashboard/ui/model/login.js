// Turns the form's fields for one cluster's login into a connector's settings.

/** @type {[string, string][]} */
export const LOGINS = [
  ['', 'None, or in More settings'],
  ['SSL', 'TLS alone'],
  ['PLAIN', 'TLS and SASL PLAIN'],
  ['SCRAM-SHA-256', 'TLS and SCRAM-SHA-256'],
  ['SCRAM-SHA-512', 'TLS and SCRAM-SHA-512'],
];

/**
 * Each field is named for the setting whose errors belong beside it.
 * @param {string} side
 */
export const loginKeys = (side) => ({
  login: `${side}.cluster.security.protocol`,
  user: `${side}.user`,
  password: `${side}.cluster.sasl.jaas.config`,
  authorities: `${side}.cluster.ssl.truststore.location`,
});

/** @param {string} login */
export const takesPassword = (login) => login !== '' && login !== 'SSL';

/** @param {string} text */
const quoted = (text) => `"${text.replaceAll(/["\\]/g, '\\$&')}"`;

/**
 * @param {string} side
 * @param {Map<string, string>} values By field.
 * @returns {[string, string][]}
 */
export function loginSettings(side, values) {
  const keys = loginKeys(side);
  const typed = (/** @type {string} */ key) => values.get(key) ?? '';
  const [login, authorities] = [typed(keys.login), typed(keys.authorities).trim()];
  if (!login) return [];
  /** @type {[string, string][]} */
  const settings = [[keys.login, takesPassword(login) ? 'SASL_SSL' : 'SSL']];
  if (authorities) settings.push([keys.authorities, authorities], [`${side}.cluster.ssl.truststore.type`, 'PEM']);
  if (takesPassword(login)) {
    const module = login === 'PLAIN' ? 'plain.PlainLoginModule' : 'scram.ScramLoginModule';
    const options = `username=${quoted(typed(keys.user).trim())} password=${quoted(typed(keys.password))}`;
    settings.push(
      [`${side}.cluster.sasl.mechanism`, login],
      [keys.password, `org.apache.kafka.common.security.${module} required ${options};`],
    );
  }
  return settings;
}
