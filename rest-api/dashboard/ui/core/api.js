// Calls the REST API of the worker that served the page.

const TIMEOUT_MS = 60_000;

export class ApiError extends Error {
  /**
   * @param {string} message
   * @param {number} [status] Only if the worker itself refused, and not a proxy.
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/**
 * @param {string} method
 * @param {string} path From the API's root, with its names already encoded.
 * @param {unknown} [body]
 * @param {number[]} alsoGood Statuses whose body is an answer too.
 * @returns {Promise<any>}
 */
export async function call(method, path, body, alsoGood = []) {
  // Keeps a proxy's prefix, and drops a password in the address, which `fetch` would refuse.
  const url = new URL(`..${path}`, location.origin + location.pathname);
  let response, text;
  try {
    response = await fetch(url, {
      method,
      // Even with no body: it shows the worker that no form on another site sent this.
      headers: method === 'GET' ? {} : { 'Content-Type': 'application/json' },
      body: JSON.stringify(body),
      cache: 'no-store',
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    text = await response.text();
  } catch (error) {
    const timedOut = error instanceof DOMException && error.name === 'TimeoutError';
    throw new ApiError(timedOut ? 'The worker gave no answer within a minute' : 'The worker cannot be reached');
  }
  let answer;
  try {
    answer = text === '' ? null : JSON.parse(text);
  } catch {
    throw new ApiError(`The answer to ${path} has status ${response.status}, and is not JSON`);
  }
  if (response.ok || alsoGood.includes(response.status)) return answer;
  throw new ApiError(answer?.message ?? `The answer to ${path} has status ${response.status}`, answer?.error_code);
}

/** @param {string} path */
export const get = (path) => call('GET', path);

/** A browser opens six connections to a host, and questions that wait for a silent cluster must not take them all. */
let freeTurns = 4;
/** @type {((value?: unknown) => void)[]} */
const waiting = [];

/** @param {string} path */
export async function getInTurn(path) {
  if (freeTurns > 0) freeTurns--;
  else await new Promise((resolve) => waiting.push(resolve));
  try {
    return await get(path);
  } finally {
    const next = waiting.shift();
    if (next) next();
    else freeTurns++;
  }
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
