// One request's session, apart from any framework. index.d.ts describes the public members.
"use strict";

const { Attributes } = require("./attributes.js");

/** @import { EdgeSession } from "./index.js" */

/** @implements {EdgeSession} */
class Session {
  #state;
  #attributes;

  /**
   * @param {import("./state.js").State} state
   * @param {Attributes} [attributes]
   */
  constructor(state, attributes = new Attributes(state)) {
    this.#state = state;
    this.#attributes = attributes;
  }

  // Getters keep the link, which the state holds, out of a log that prints the session.
  get state() {
    return this.#state;
  }

  get attributes() {
    return this.#attributes;
  }

  set attributes(attributes) {
    this.#attributes = attributes;
  }

  get data() {
    return this.#attributes.object;
  }

  get user() {
    return this.#state.user;
  }

  get roles() {
    return [...this.#state.roles];
  }

  get handle() {
    return this.#state.handle;
  }

  get context() {
    return Object.fromEntries(Object.entries(this.#state.context).filter(([name]) => name !== "data" && name !== "link"));
  }

  /**
   * @param {string} user
   * @param {string[]} [roles]
   */
  login(user, roles) {
    const replaces = this.#state.belongsToAnother(user);
    this.#state.login(user, roles);
    if (replaces) this.#attributes.keep((_, wasAssigned) => wasAssigned);
  }

  logout() {
    this.#state.logout();
    this.#attributes.keep(() => false);
  }

  rotate() {
    this.#state.rotate();
  }

  remember() {
    this.#state.remember();
  }

  /** @param {number} seconds */
  setTimeout(seconds) {
    this.#state.setTimeout(seconds);
  }

  revokeOthers() {
    this.#state.revokeOthers();
  }

  /** @param {string} name */
  increment(name, amount = 1) {
    this.edit("increment", name, amount);
  }

  /**
   * @param {string} name
   * @param {unknown[]} items
   */
  append(name, ...items) {
    this.edit("append", name, items);
  }

  /**
   * @param {string} name
   * @param {Record<string, unknown>} patch
   */
  merge(name, patch) {
    this.edit("merge", name, patch);
  }

  /**
   * @param {import("./state.js").Edit} edit
   * @param {string} name
   * @param {unknown} operand
   */
  edit(edit, name, operand) {
    this.#attributes.edit(edit, name, operand);
  }

  flush() {
    this.#attributes.flush();
  }

  /** Takes the last changes. Any later one throws. */
  close() {
    try {
      this.flush();
    } finally {
      this.#state.isClosed = true;
    }
  }
}

module.exports = { Session };
