// The admin API. The token lives in this closure and nowhere else.
/* exported api */

const api = (() => {
  const TIMEOUT = 30_000;
  const REACHES = ["metrics", "read", "admin"];
  let authorization = "";
  let reach = "";
  /** How far the edge's clock is ahead of this browser's, which may be wrong. */
  let skew = 0;

  /**
   * A Java Long can have more digits than a JavaScript number keeps.
   * @param {string} _name
   * @param {unknown} value
   * @param {{ source: string }} [context]
   */
  function keepDigits(_name, value, context) {
    const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value);
    return isRounded && context && JSON.rawJSON ? JSON.rawJSON(context.source) : value;
  }

  return {
    now: () => Date.now() + skew,

    /**
     * Uses the token from now on, and gives its owner. That needs no Redis, so the doctor can be reached while it is down.
     * @param {string} token
     * @returns {Promise<Operator>}
     */
    async unlock(token) {
      // A header takes one character for each byte.
      authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}`;
      const operator = await this.call("operator");
      reach = operator.reach;
      return operator;
    },

    /** @param {string} needed a reach */
    may: (needed) => REACHES.indexOf(reach) >= REACHES.indexOf(needed),

    /**
     * @param {string} path relative to the console
     * @returns {Promise<any>}
     */
    async call(path, method = "GET") {
      const signal = AbortSignal.timeout(TIMEOUT);
      const request = fetch(path, { method, headers: { authorization }, credentials: "omit", cache: "no-store", signal });
      const response = await request.catch(() => Promise.reject(new Error("The edge did not answer.")));
      const date = Date.parse(response.headers.get("date") ?? "");
      if (date) skew = Math.abs(date - Date.now()) > 2000 ? date - Date.now() : 0;
      if (response.ok) {
        return response.status === 204 ? null : JSON.parse(await response.text(), keepDigits);
      }
      if (response.status === 401) throw new Error("The edge refused this token.");
      const problem = await response.json().catch(() => null);
      throw new Error(problem?.detail ? `${problem.title}: ${problem.detail}` : `The edge answered ${response.status}.`);
    },

    /** @param {string} user */
    pathOf(user) {
      // A browser resolves these however they are escaped, and the request would go to another route.
      if (user === "." || user === "..") throw new Error("A browser can't put this name in a URL. Use the API.");
      return `users/${encodeURIComponent(user)}`;
    },
  };
})();
