// Light or dark: as the system prefers, until the user chooses.

import { redraw } from './redraw.js';

const KEY = 'tain.theme';
const system = matchMedia('(prefers-color-scheme: dark)');
const root = document.documentElement.dataset;

export const isDark = () => (root.theme ? root.theme === 'dark' : system.matches);

export function switchTheme() {
  const theme = (root.theme = isDark() ? 'light' : 'dark');
  withStorage((storage) => (isDark() === system.matches ? storage.removeItem(KEY) : storage.setItem(KEY, theme)));
  redraw();
}

/** @param {(storage: Storage) => void} action */
function withStorage(action) {
  try {
    action(localStorage);
  } catch (error) {
    console.info('The theme is not remembered, since the browser allows no storage', error);
  }
}

withStorage((storage) => (root.theme = storage.getItem(KEY) ?? ''));
