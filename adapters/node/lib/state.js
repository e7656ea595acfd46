// One request's session in the contract's terms: what the edge sent, and the update that goes back.
"use strict";

const { SessionError } = require("./errors.js");
const { asciiJson, isObject, put } = require("./json.js");

const MAX_UPDATE_BYTES = 64 * 1024;
const MAX_NAME_BYTES = 256;
const MAX_TIMEOUT_SECONDS = 10 * 365 * 24 * 3600;
const RESERVED = /^(edge\.|SPRING_SECURITY_|org\.springframework\.|PRINCIPAL_NAME_INDEX_NAME$)/;

/** @typedef {"increment" | "append" | "merge"} Edit */

/** @param {unknown} name */
function isName(name) {
  return typeof name === "string" && name !== "" && new TextEncoder().encode(name).length <= MAX_NAME_BYTES;
}

/** @param {string} name */
function checkName(name) {
  if (!isName(name)) throw new SessionError("UNSTORABLE", `an attribute's name must have 1 to ${MAX_NAME_BYTES} bytes`);
  if (RESERVED.test(name)) throw new SessionError("UNSTORABLE", `the name ${JSON.stringify(name)} is reserved`);
}

/**
 * Does what the edge will do to the stored value. An array or an object is changed in place.
 *
 * @param {Edit} edit
 * @param {any} value
 * @param {any} operand
 * @returns {unknown}
 */
function applyEdit(edit, value, operand) {
  value ??= { increment: 0, append: [], merge: {} }[edit];
  if (edit === "increment" && typeof value === "number" && typeof operand === "number") return value + operand;
  if (edit === "append" && Array.isArray(value)) {
    value.push(...operand);
    return value;
  }
  if (edit !== "merge" || !isObject(value) || !isObject(operand)) {
    throw new SessionError("UNSTORABLE", `${edit} does not apply to that kind of value`);
  }
  for (const [name, change] of Object.entries(operand)) {
    const inner = Object.hasOwn(value, name) && isObject(value[name]) ? value[name] : null;
    if (change === null) delete value[name];
    else put(value, name, isObject(change) ? applyEdit("merge", inner, change) : change);
  }
  return value;
}

/** Attributes are JSON values here, and null means absent. */
class State {
  isClosed = false;
  /** @type {{ logout?: true, login?: { user: string, roles: string[] }, rotate?: true }} */
  members = {};
  /**
   * These need a session to act on, which an edit may be the first to make.
   *
   * @type {{ remember?: true, timeout?: number, revoke?: "others" }}
   */
  #lastMembers = {};
  /** @type {Map<string, unknown>} */
  #changes = new Map();
  /** @type {{ edit: Edit, name: string, operand: unknown }[]} */
  #edits = [];
  /**
   * The edge refuses to overwrite these unless the update also removes them.
   *
   * @type {Set<string>}
   */
  #omitted;

  /**
   * @param {Record<string, any>} context
   * @param {number[]} [rounded] The integers that lost digits when the context was parsed.
   */
  constructor(context, rounded = []) {
    this.context = context;
    /** @type {string | null} */
    this.handle = context.handle ?? null;
    /** @type {string | null} */
    this.user = context.user ?? null;
    /** @type {string[]} */
    this.roles = context.roles ?? [];
    this.isAuthenticated = this.user !== null || context.authenticated === true;
    /** @type {Map<string, any>} */
    this.data = new Map(Object.entries(context.data ?? {}));
    this.#omitted = new Set(context.omitted);
    /** Stored, but without a JSON form. */
    this.opaque = new Set(this.#omitted);
    this.rounded = new Set(rounded);
  }

  /**
   * Takes the attributes that did not fit in the header from the answer to its link.
   *
   * @param {Record<string, any>} answer
   * @param {number[]} rounded
   */
  addFetched(answer, rounded) {
    const wasOmitted = (/** @type {string} */ name) => this.#omitted.has(name) || (this.context.truncated && !this.data.has(name));
    const fetched = Object.keys(answer.data).filter(wasOmitted);
    this.opaque = new Set((answer.omitted ?? []).filter(wasOmitted));
    for (const name of fetched) this.data.set(name, answer.data[name]);
    for (const name of [...fetched, ...this.opaque]) this.#omitted.add(name);
    for (const number of rounded) this.rounded.add(number);
  }

  checkOpen() {
    if (this.isClosed) throw new SessionError("UNSTORABLE", "the session was changed where no response head is left to carry the change");
  }

  /**
   * @param {string} name
   * @param {unknown} value
   */
  set(name, value) {
    if (value === null && !this.data.has(name) && !this.opaque.has(name)) return;
    this.checkOpen();
    checkName(name);
    this.#changes.set(name, value);
    this.#edits = this.#edits.filter((edit) => edit.name !== name);
    this.opaque.delete(name);
    if (value === null) this.data.delete(name);
    else this.data.set(name, value);
  }

  /**
   * @param {Edit} edit
   * @param {string} name
   * @param {unknown} operand
   */
  edit(edit, name, operand) {
    this.checkOpen();
    checkName(name);
    if (!this.opaque.has(name)) this.data.set(name, applyEdit(edit, structuredClone(this.data.get(name)), structuredClone(operand)));
    this.#edits.push({ edit, name, operand });
  }

  /** @param {string} user */
  belongsToAnother(user) {
    return this.isAuthenticated && this.user !== user;
  }

  /**
   * @param {string} user
   * @param {string[]} [roles]
   */
  login(user, roles) {
    this.checkOpen();
    if (!isName(user) || !user.trim()) throw new SessionError("UNSTORABLE", `a user's name must be a string of 1 to ${MAX_NAME_BYTES} bytes`);
    if (roles !== undefined && !Array.isArray(roles)) throw new TypeError("roles must be an array of names");
    // A login would drop the roles that Spring or a provider gave.
    if (!roles && this.user === user && this.roles.length > 0) return this.rotate();
    if (this.belongsToAnother(user)) {
      this.handle = null;
      this.opaque.clear();
      this.data = new Map([...this.#changes].filter(([, value]) => value !== null));
    }
    this.user = user;
    this.roles = [...(roles ?? [])];
    this.isAuthenticated = true;
    this.members.login = { user, roles: this.roles };
  }

  logout() {
    this.checkOpen();
    for (const collection of [this.data, this.opaque, this.#omitted, this.#changes]) collection.clear();
    this.handle = this.user = null;
    this.roles = [];
    this.isAuthenticated = false;
    this.members = { logout: true };
    this.#edits = [];
    this.#lastMembers = { revoke: this.#lastMembers.revoke };
  }

  rotate() {
    this.checkOpen();
    this.members.rotate = true;
  }

  remember() {
    this.checkOpen();
    this.#lastMembers.remember = true;
  }

  /** @param {number} seconds */
  setTimeout(seconds) {
    this.checkOpen();
    if (typeof seconds !== "number" || Number.isNaN(seconds)) throw new TypeError("the timeout must be a number");
    this.#lastMembers.timeout = Math.min(Math.max(Math.round(seconds), 1), MAX_TIMEOUT_SECONDS);
  }

  revokeOthers() {
    this.checkOpen();
    this.#lastMembers.revoke = "others";
  }

  /** The value of `Edge-Session-Update`, which is empty if nothing has changed. */
  header() {
    const changes = [...this.#changes];
    const removed = changes.filter(([name, value]) => value === null || this.#omitted.has(name)).map(([name]) => name);
    const changed = changes.filter(([, value]) => value !== null);
    const first = {
      ...this.members,
      rotate: this.members.login ? undefined : this.members.rotate,
      remove: removed.length > 0 ? removed : undefined,
      set: changed.length > 0 ? Object.fromEntries(changed) : undefined,
    };
    const edits = this.#edits.map(({ edit, name, operand }) => ({ [edit]: { [name]: operand } }));
    const header = [first, ...edits, this.#lastMembers].map(asciiJson).filter((text) => text !== "{}").join(",");
    if (header && this.context.read_only) {
      throw new SessionError("UNSTORABLE", "the session is read-only, since a gateway keeps the response from the edge");
    }
    if (header.length > MAX_UPDATE_BYTES) {
      throw new SessionError("UNSTORABLE", `the update has ${header.length} bytes, and the limit is ${MAX_UPDATE_BYTES}`);
    }
    return header;
  }
}

module.exports = { State, applyEdit, checkName };
