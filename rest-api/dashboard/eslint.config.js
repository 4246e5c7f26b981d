import js from '@eslint/js';

const MARKUP_SINKS = ['innerHTML', 'outerHTML', 'insertAdjacentHTML', 'setHTMLUnsafe', 'srcdoc', 'write'];

export default [
  js.configs.recommended,
  {
    rules: {
      // tsc knows the browser's names.
      'no-undef': 'off',
      'no-restricted-properties': ['error', ...MARKUP_SINKS.map((property) => ({ property, message: 'Use h().' }))],
      'no-eval': 'error',
      'no-new-func': 'error',
      eqeqeq: 'error',
      'prefer-const': 'error',
      'max-len': ['error', 120],
    },
  },
];
