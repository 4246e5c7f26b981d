// Gathers every change of one moment into one drawing.

let draw = () => {};
let isDue = false;

/** @param {() => void} action */
export function onRedraw(action) {
  draw = action;
}

export function redraw() {
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    draw();
  });
}
