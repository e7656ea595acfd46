// Sessions with no edge in front.
"use strict";

const { State } = require("./state.js");

const COOKIE = "sessionid";

class MemoryEdge {
  /** @type {Map<string, string>} */
  #contexts = new Map();

  /**
   * @param {string} user
   * @param {string[]} [roles]
   * @param {Record<string, unknown>} [data]
   */
  login(user, roles = [], data = {}) {
    const state = new State({ data });
    state.login(user, roles);
    return `${COOKIE}=${this.#store(state)}`;
  }

  /** @param {import("./edge.js").HeaderReader} header */
  async open(header) {
    const id = new RegExp(`(?:^|; *)${COOKIE}=([^;]*)`).exec(header("cookie") ?? "")?.[1];
    return new State(JSON.parse(this.#contexts.get(id ?? "") ?? "{}"));
  }

  /**
   * @param {State} state
   * @returns {[string, string] | null}
   */
  responseHeader(state) {
    if (!state.header()) return null;
    const id = this.#store(state);
    return ["Set-Cookie", `${COOKIE}=${id}; Path=/; HttpOnly; SameSite=Lax${id ? "" : "; Max-Age=0"}`];
  }

  /**
   * @param {State} state
   * @returns {string} The session's id, which is also its handle here. It is empty if no session is left.
   */
  #store({ context, handle, user, roles, data, members }) {
    this.#contexts.delete(context.handle);
    if (!handle && !user && data.size === 0) return "";
    const id = handle && !members.login && !members.rotate ? handle : crypto.randomUUID();
    this.#contexts.set(id, JSON.stringify({ handle: id, user, roles, data: Object.fromEntries(data) }));
    return id;
  }
}

module.exports = { MemoryEdge };
