// Keeps a result between drawings, so that scrolling a long table sorts nothing.

/** @template T */
export class Memo {
  /** @type {{inputs: unknown[], result: T} | undefined} */
  #last;

  /**
   * @param {unknown[]} inputs All that `compute` depends on, compared by identity.
   * @param {() => T} compute
   */
  of(inputs, compute) {
    const known = this.#last?.inputs;
    if (!this.#last || known?.length !== inputs.length || known.some((input, index) => input !== inputs[index])) {
      this.#last = { inputs, result: compute() };
    }
    return this.#last.result;
  }
}
