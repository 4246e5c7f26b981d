// The parts of the dashboard that need no browser.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import fc from 'fast-check';

import { byteRate, count, duration, short, UNKNOWN } from '../ui/core/format.js';
import { CLASS, WHOLE_FLOW, configsOf, faultsOf, registryKey } from '../ui/model/draft.js';
import { editableText, patchBetween } from '../ui/model/editing.js';
import { loginKeys, loginSettings } from '../ui/model/login.js';
import { RateMeter } from '../ui/model/rates.js';
import { parseSettings } from '../ui/model/settings.js';
import { stated, total } from '../ui/model/totals.js';

fc.configureGlobal({ seed: 8083 });

test('settings come back from lines and from JSON', () => {
  const key = fc.stringMatching(/^[a-z_][a-z_.>-]{0,12}$/).filter((key) => key !== 'config');
  const settings = fc.uniqueArray(
    fc.tuple(
      key,
      fc.string().map((text) => text.trim()),
    ),
    { selector: ([key]) => key },
  );
  fc.assert(
    fc.property(settings, (entries) => {
      const config = Object.fromEntries(entries);
      const lines = entries.map(([key, value]) => ` ${key} = ${value}\r\n# note\n\n`).join('');
      for (const text of [lines, JSON.stringify(config), JSON.stringify({ config })]) {
        assert.deepEqual(parseSettings(text), new Map(entries));
      }
    }),
  );
});

test('settings that would be misread are refused with their place', () => {
  for (const [text, fault] of [
    ['a=1\n\nb', /Line 3/],
    ['=1', /Line 1/],
    ['a=1\na=2', /Line 2 sets a/],
    ['{"a": null}', /value of a/],
    ['{"a": 9223372036854775807}', /a in quotes/],
    ['{"config": {}, "initial_state": "PAUSED"}', /initial_state/],
  ]) {
    assert.throws(() => parseSettings(text), fault);
  }
});

test('any config comes back from its text, and an edit patches only what it changes', () => {
  const key = fc.string({ minLength: 1 }).filter((key) => key !== '__proto__');
  fc.assert(
    fc.property(fc.dictionary(key, fc.string({ unit: 'binary-ascii' })), (config) => {
      const shown = parseSettings(editableText(config));
      assert.equal(shown.size, Object.keys(config).length);
      for (const [key, value] of shown) assert.ok([config[key], '[hidden]'].includes(value));
    }),
  );
  const secrets = { 'a.sasl.jaas.config': 'hunter2', 'a.pasword': 'hunter2', url: 'https://ada:hunter2@host' };
  const text = editableText({ ...secrets, topics: 'a', groups: 'b' });
  assert.doesNotMatch(text, /hunter2/);
  assert.deepEqual(patchBetween(text, text.replace('topics=a', 'topics=c').replace('groups=b', '')), {
    topics: 'c',
    groups: null,
  });
  assert.throws(() => patchBetween(text, text.replace('url=', 'uri=')), /whole value of uri/);
});

test('a new flow needs free names, brokers, and aliases that fit a topic', () => {
  const sound = {
    name: 'eu',
    'connector.class': 'flow',
    'source.cluster.alias': '${env:A}',
    'source.cluster.bootstrap.servers': 'a:1',
    'target.cluster.bootstrap.servers': 'b:1',
  };
  const faulty = (settings, taken = []) => faultsOf(settings, taken).map(([key]) => key);
  assert.deepEqual(faulty(sound, ['eu']), []);
  assert.deepEqual(faulty(sound, ['eu-checkpoint']), ['name']);
  assert.deepEqual(faulty({ ...sound, 'target.cluster.alias': 'us east' }), ['target.cluster.alias']);
  assert.deepEqual(faulty({ name: 'eu', 'target.cluster.bootstrap.servers': 'b:1' }), [
    'source.cluster.bootstrap.servers',
  ]);
});

test('a login is sent only as far as it is chosen, and a password stays within its quotes', () => {
  const { login, user, password } = loginKeys('source');
  const settings = (/** @type {string} */ chosen) => {
    const values = { [login]: chosen, [user]: ' ada ', [password]: ' a"; b\\' };
    return Object.fromEntries(loginSettings('source', new Map(Object.entries(values))));
  };
  assert.deepEqual([settings(''), settings('SSL')], [{}, { [login]: 'SSL' }]);
  assert.match(settings('PLAIN')[password] ?? '', /PlainLoginModule required username="ada" password=" a\\"; b\\\\";$/);
});

test('a steady partition has its true rate, whenever its counters start over', () => {
  const steps = fc.array(fc.record({ seconds: fc.integer({ min: 0, max: 30 }), restarts: fc.boolean() }));
  fc.assert(
    fc.property(steps, (steps) => {
      const meter = new RateMeter();
      let [at, records] = [0, 1];
      meter.add(at, new Map([['t-0', { records, bytes: 3 * records }]]));
      for (const { seconds, restarts } of steps) {
        const falls = restarts && records > 0 && seconds > 0;
        [at, records] = [at + seconds * 1000, falls ? 0 : records + 7 * seconds];
        meter.add(at, new Map([['t-0', { records, bytes: 3 * records }]]));
        if (seconds > 0) assert.deepEqual(meter.rate('t-0'), falls ? undefined : { records: 7, bytes: 21 });
      }
    }),
  );
});

test('what is unknown never reads as zero', () => {
  const unknown = { state: 'down', lag: null, lagSeconds: null, rate: null, byteRate: null };
  const known = { state: 'copying', lag: 600, lagSeconds: 600, rate: 600, byteRate: 600 };
  for (const measure of ['lag', 'lagSeconds', 'rate', 'byteRate']) {
    const text = (...partitions) => stated(total(partitions), measure, count);
    assert.equal(text(unknown), UNKNOWN);
    assert.equal(text({ ...known, [measure]: 0 }, { ...known, [measure]: null }), '≥ 0');
    assert.equal(text(known, { ...unknown, [measure]: 600 }), measure === 'lagSeconds' ? '600' : '1,200');
  }
  assert.equal(short(0.01), '0.1');
});

test('figures change their unit at the right place', () => {
  assert.deepEqual([0.04, 59.6, 3599, 3660, 90_000].map(duration), [
    '0 s',
    '1 min',
    '59 min 59 s',
    '1 h 1 min',
    '1 d 1 h',
  ]);
  assert.equal(duration(1.8e9), '20,833 d');
  assert.deepEqual([0, 999.4, 999.6, 2_345_678].map(byteRate), ['0 B/s', '999 B/s', '1 kB/s', '2.35 MB/s']);
});

test('a whole flow gets a schema connector once both registries are named', () => {
  const half = { name: 'f', [CLASS]: WHOLE_FLOW, [registryKey('source')]: 'http://a' };
  assert.equal(configsOf(half).length, 3);
  const last = configsOf({ ...half, [registryKey('target')]: 'http://b' }).at(-1);
  assert.deepEqual([last?.name, last?.[CLASS]], ['f-schema', 'tain.mirror.MirrorSchemaConnector']);
});
