// The attributes as an ordinary object, which finds what has changed by comparing each value with a snapshot.
"use strict";

const { SessionError } = require("./errors.js");
const { put } = require("./json.js");
const { applyEdit, checkName } = require("./state.js");

/** A null would remove the attribute. So it is stored as no attribute, which is Java's null too, and this marker. */
const NULL_PREFIX = "_null.";
/** The adapters' own records, which no app sees. */
const PRIVATE_PREFIX = "_adapter.";

/** @param {string} name */
const isHidden = (name) => name.startsWith(NULL_PREFIX) || name.startsWith(PRIVATE_PREFIX);

class Attributes {
  #state;
  #members;
  /** @type {Record<string, any>} */
  #values;
  /** @type {Map<string, string | undefined>} */
  #snapshots = new Map();
  /** @type {Set<string>} */
  #assigned = new Set();
  /** @type {Set<string>} */
  #opaque = new Set();
  /** What an attribute may hold and still count as absent. @type {Map<string, string>} */
  blanks = new Map();

  /**
   * Starts empty. `load` fills it.
   *
   * @param {import("./state.js").State} state
   * @param {object} [prototype] Its members are no attributes. A stored one of the same name is left alone.
   */
  constructor(state, prototype = {}) {
    this.#state = state;
    this.#values = Object.create(prototype);
    this.#members = new Set(Object.getOwnPropertyNames(prototype));
    this.object = new Proxy(this.#values, {
      get: (values, name, receiver) => {
        if (typeof name === "string" && this.#opaque.has(name)) {
          throw new SessionError("UNREADABLE", `the attribute ${JSON.stringify(name)} has no JSON form, or the edge gave no link to it`);
        }
        return Reflect.get(values, name, receiver);
      },
      set: (values, name, value) => {
        if (typeof name === "symbol" || this.#members.has(name)) return Reflect.set(values, name, value);
        this.#assign(name, value);
        return true;
      },
      deleteProperty: (values, name) => {
        if (typeof name === "string" && !this.#members.has(name)) this.#assign(name, undefined);
        return Reflect.deleteProperty(values, name);
      },
    });
  }

  /** Shows what the state holds, in place of all that the object held. */
  load() {
    this.keep(() => false);
    const names = [...this.#state.data.keys()];
    const nulls = names.filter((name) => name.startsWith(NULL_PREFIX)).map((name) => name.slice(NULL_PREFIX.length));
    this.#opaque = new Set([...this.#state.opaque].filter((name) => this.#isShown(name)));
    for (const name of [...names, ...nulls]) {
      if (!this.#isShown(name) || this.#opaque.has(name)) continue;
      put(this.#values, name, structuredClone(this.#state.data.get(name) ?? null));
      this.markStored(name);
    }
  }

  /** For a change of session: keeps the attributes that `wanted` picks, as values that are yet to be stored. */
  keep(/** @type {(name: string, wasAssigned: boolean) => boolean} */ wanted) {
    for (const name of Object.keys(this.#values)) {
      if (!wanted(name, this.#assigned.has(name))) delete this.#values[name];
    }
    this.#snapshots.clear();
    this.#opaque.clear();
  }

  /**
   * Takes over from another object of the same session, so that only the differences from that one are sent.
   *
   * @param {Attributes} earlier
   */
  continueFrom(earlier) {
    this.#snapshots = new Map(earlier.#snapshots);
  }

  /**
   * Whether the app has copied anything over from that object.
   *
   * @param {Attributes} earlier
   * @param {string} except
   */
  sharesWith(earlier, except) {
    const isCopy = (/** @type {string} */ name) => Object.hasOwn(earlier.#values, name) && earlier.#values[name] === this.#values[name];
    return Object.keys(this.#values).some((name) => name !== except && isCopy(name));
  }

  /** Counts the attribute's present value as unchanged. */
  markStored(/** @type {string} */ name) {
    this.#snapshots.set(name, this.#text(name));
  }

  /** Has the attribute sent whatever it holds, since no value has this snapshot. */
  markChanged(/** @type {string} */ name) {
    this.#snapshots.set(name, "");
  }

  /** Moves the changes into the update. Once the state is closed, any change throws instead. */
  flush() {
    for (const name of new Set([...Object.keys(this.#values), ...this.#snapshots.keys()])) this.#flush(name);
  }

  /**
   * @param {import("./state.js").Edit} edit
   * @param {string} name
   * @param {unknown} operand
   */
  edit(edit, name, operand) {
    if (!this.#isShown(name)) throw new SessionError("UNSTORABLE", `the name ${JSON.stringify(name)} is reserved`);
    const text = stringify(name, operand) ?? "null";
    this.#flush(name);
    this.#state.edit(edit, name, JSON.parse(text));
    this.#state.set(NULL_PREFIX + name, null);
    if (this.#opaque.has(name)) return;
    put(this.#values, name, applyEdit(edit, this.#value(name), JSON.parse(text)));
    this.markStored(name);
  }

  /** @param {string} name */
  #flush(name) {
    const text = this.#text(name);
    if (this.#snapshots.has(name) ? text === this.#snapshots.get(name) : text === undefined) return;
    const value = JSON.parse(text ?? "null", (_, member) => {
      if (!this.#state.rounded.has(member)) return member;
      throw new SessionError("UNSTORABLE", `the attribute ${JSON.stringify(name)} holds an integer that JavaScript has rounded`);
    });
    this.#state.set(name, value);
    this.#state.set(NULL_PREFIX + name, text === "null" ? true : null);
    this.#snapshots.set(name, text);
  }

  /**
   * @param {string} name
   * @param {unknown} value
   */
  #assign(name, value) {
    checkName(name);
    if (isHidden(name)) throw new SessionError("UNSTORABLE", `the name ${JSON.stringify(name)} is reserved`);
    if (this.#state.isClosed && (this.#opaque.has(name) || this.#text(name, [value]) !== this.#text(name))) this.#state.checkOpen();
    if (this.#opaque.delete(name)) this.markChanged(name);
    put(this.#values, name, value);
    this.#assigned.add(name);
  }

  /** @param {string} name */
  #isShown(name) {
    return !isHidden(name) && !this.#members.has(name);
  }

  /** @param {string} name */
  #value(name) {
    return Object.hasOwn(this.#values, name) ? this.#values[name] : undefined;
  }

  /**
   * @param {string} name
   * @param {[unknown]} [value] In a list, since undefined is a value here.
   */
  #text(name, [value] = [this.#value(name)]) {
    const text = stringify(name, value);
    return text === this.blanks.get(name) ? undefined : text;
  }
}

/**
 * @param {string} name
 * @param {unknown} value
 * @returns {string | undefined}
 */
function stringify(name, value) {
  try {
    return JSON.stringify(value);
  } catch (cause) {
    throw new SessionError("UNSTORABLE", `the attribute ${JSON.stringify(name)} has no JSON form`, { cause });
  }
}

module.exports = { Attributes, PRIVATE_PREFIX };
