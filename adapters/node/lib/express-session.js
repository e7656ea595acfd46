// `req.session` as express-session has it, with the app's login key kept in step with the edge's login.
//
// - The edge's user decides. A login key that was stored for anyone else is replaced by the edge's user.
// - `regenerate` ends the session. But if a login follows and the app copies the data over, as Passport does
//   with keepSessionInfo, the session goes on under a new id. Java's types and large values then stay as they are.
"use strict";

const { Attributes, PRIVATE_PREFIX } = require("./attributes.js");
const { SessionError } = require("./errors.js");
const { isObject } = require("./json.js");
const { Session } = require("./session.js");

/** Apps expect a session's id at once, but the edge gives a handle only when it has stored the session. */
const OWN_KEY = `${PRIVATE_PREFIX}key`;
const PASSPORT_KEY = "passport.user";

/**
 * @typedef {import("node:http").IncomingMessage & { session?: any }} Request
 * @typedef {import("./index.js").Callback} Callback
 */

/** @param {any} value */
function defaultName(value) {
  const name = isObject(value) ? (value.username ?? value.id) : value;
  if (typeof name === "string" || typeof name === "number") return String(name);
  // Such as MongoDB's ObjectId, which is a string once it is stored.
  if (typeof value?.toJSON?.() === "string") return value.toJSON();
  throw new SessionError("UNSTORABLE", "the login key holds no name that the edge could use, so give the option toName");
}

class ExpressSession extends Session {
  #request;
  #options;
  #path;
  #isPassport;
  #recordName;
  /** The login key's value as JSON, when it was last in step with the edge. @type {string | undefined} */
  #login;
  #isLoginFromElsewhere = false;
  /** The attributes from before a `regenerate` whose meaning is not settled yet. @type {Attributes | undefined} */
  #beforeRegenerate;
  /** @type {string | undefined} */
  #id;
  /** @type {number | null} */
  #maxAge = null;
  #hasNewMaxAge = false;

  /**
   * @param {import("./state.js").State} state
   * @param {Request} request
   * @param {import("./index.js").SessionOptions} options
   */
  constructor(state, request, options) {
    super(state);
    this.#request = request;
    this.#options = options;
    this.#path = (options.loginKey ?? PASSPORT_KEY).split(".");
    this.#isPassport = this.#path.join(".") === PASSPORT_KEY;
    this.#recordName = `${PRIVATE_PREFIX}express.${this.#path.join(".")}`;
    this.#install();
  }

  /** Fills `req.session`. */
  async load() {
    this.attributes.load();
    let value = this.#loginValue();
    // Spring keeps a session's attributes when another user logs in to it, so a record says whose the key is.
    if (value !== undefined && this.state.data.get(this.#recordName) === this.user) {
      this.#login = JSON.stringify(value);
      return;
    }
    const { fromName = (name) => name } = this.#options;
    value = this.user === null ? undefined : ((await fromName(this.user, this.roles)) ?? undefined);
    this.#isLoginFromElsewhere = true;
    this.#showLogin(value);
  }

  get id() {
    if (!this.#beforeRegenerate) this.#id ??= this.state.data.get(OWN_KEY) ?? this.handle ?? undefined;
    return (this.#id ??= crypto.randomUUID());
  }

  /**
   * @param {string} user
   * @param {string[]} [roles]
   */
  login(user, roles) {
    this.#settleRegenerate(user);
    super.login(user, roles);
    this.#login = JSON.stringify(this.#loginValue());
  }

  logout() {
    super.logout();
    this.#beforeRegenerate = this.#login = this.#id = undefined;
    this.#hasNewMaxAge = false;
  }

  /**
   * @param {import("./state.js").Edit} edit
   * @param {string} name
   * @param {unknown} operand
   */
  edit(edit, name, operand) {
    this.#flushLogin();
    super.edit(edit, name, operand);
  }

  remember() {
    this.#flushLogin();
    super.remember();
  }

  /** @param {number} seconds */
  setTimeout(seconds) {
    this.#flushLogin();
    super.setTimeout(seconds);
  }

  flush() {
    this.#flushLogin();
    super.flush();
    if (this.state.isClosed) return;
    // A request with a bearer token has a user, and no session to store an id in.
    const isBearer = this.user !== null && this.handle === null && !this.state.members.login;
    if (this.#id && this.#id !== (this.state.data.get(OWN_KEY) ?? this.handle) && !isBearer) this.state.set(OWN_KEY, this.#id);
    if (this.#hasNewMaxAge && this.#maxAge !== null) {
      if (this.#maxAge <= 0) return this.logout();
      this.remember();
      this.setTimeout(this.#maxAge / 1000);
    }
    this.#hasNewMaxAge = false;
  }

  close() {
    const current = this.#request.session;
    if (current && current !== this.data) {
      this.state.isClosed = true;
      throw new SessionError("UNSTORABLE", "req.session was replaced: change its properties instead");
    }
    if (!current && this.#options.unset === "destroy") this.logout();
    super.close();
  }

  /** Gives the request a new, empty `req.session`. */
  #install() {
    const cookie = this.#cookie();
    const id = () => this.id;
    const method = (/** @type {() => void | Promise<void>} */ action) => ({
      configurable: true,
      writable: true,
      value: (/** @type {Callback | undefined} */ callback) => {
        callBack(action, callback ?? ((error) => error && this.#options.onError?.(error, this.#request)));
        return attributes.object;
      },
    });
    const members = Object.defineProperties({}, {
      id: { get: id },
      cookie: {
        get: () => cookie,
        set(/** @type {{ maxAge?: number }} */ value) {
          cookie.maxAge = value?.maxAge ?? null;
        },
      },
      regenerate: method(() => this.#regenerate()),
      destroy: method(() => {
        this.logout();
        delete this.#request.session;
      }),
      reload: method(() => {
        this.#settleRegenerate(null);
        return this.load();
      }),
      save: method(() => {
        // Passport's logout saves without the user, and then regenerates, perhaps keeping the data.
        const isLoggingOut = this.#isPassport && this.#login !== undefined && this.#loginValue() === undefined;
        if (isLoggingOut) return this.state.checkOpen();
        this.flush();
        this.state.header();
      }),
      touch: method(() => {}),
    });
    /** @type {Attributes} */
    const attributes = new Attributes(this.state, members);
    // connect-flash and Passport leave these behind, and they must not start a session.
    attributes.blanks.set("flash", "{}").set("passport", "{}");
    this.attributes = attributes;
    this.#request.session = attributes.object;
  }

  #cookie() {
    const expiresAt = () => (this.#maxAge === null ? this.state.context.expires : Date.now() + this.#maxAge);
    const originalMaxAge = () => this.#maxAge;
    const setMaxAge = (/** @type {unknown} */ maxAge) => {
      if (maxAge && typeof maxAge !== "number") throw new TypeError("maxAge must be a number");
      this.state.checkOpen();
      this.#maxAge = typeof maxAge === "number" ? maxAge : null;
      this.#hasNewMaxAge = true;
    };
    return {
      get originalMaxAge() {
        return originalMaxAge();
      },
      /** @returns {number | null} */
      get maxAge() {
        return expiresAt() ? expiresAt() - Date.now() : null;
      },
      set maxAge(milliseconds) {
        setMaxAge(milliseconds);
      },
      /** @returns {Date | null} */
      get expires() {
        return expiresAt() ? new Date(expiresAt()) : null;
      },
      set expires(date) {
        setMaxAge(date ? date.getTime() - Date.now() : null);
      },
    };
  }

  #regenerate() {
    this.state.checkOpen();
    this.#beforeRegenerate ??= this.attributes;
    this.#login = this.#id = undefined;
    this.#isLoginFromElsewhere = this.#hasNewMaxAge = false;
    this.#install();
  }

  /** @param {string | null} user Who logs in after the `regenerate`, if anyone does. */
  #settleRegenerate(user) {
    const earlier = this.#beforeRegenerate;
    if (!earlier) return;
    if (user !== null && !this.state.belongsToAnother(user) && this.attributes.sharesWith(earlier, this.#path[0])) {
      this.attributes.continueFrom(earlier);
    } else {
      this.state.logout();
    }
    this.#beforeRegenerate = undefined;
  }

  #flushLogin() {
    const value = this.#loginValue();
    if (JSON.stringify(value) === this.#login) return this.#settleRegenerate(null);
    if (value !== undefined) {
      const name = (this.#options.toName ?? defaultName)(value, this.#request);
      // An app that changes other details of its user has not logged in again.
      if (this.#login === undefined || name !== this.user) this.login(name, this.#options.roles?.(value, this.#request));
      this.state.set(this.#recordName, name);
      this.attributes.markChanged(this.#path[0]);
      this.#isLoginFromElsewhere = false;
      this.#login = JSON.stringify(value);
    } else if (this.#isPassport && this.#isLoginFromElsewhere) {
      // Passport deletes the key of a user whom it can't find. That must not log them out of the other apps.
      this.#showLogin(undefined);
    } else {
      // What the app has assigned since, such as a farewell, starts the next session.
      this.state.logout();
      this.attributes.keep((name, wasAssigned) => wasAssigned && name !== this.#path[0]);
      this.#login = this.#id = undefined;
    }
  }

  /** @returns {unknown} Undefined if nobody is logged in. */
  #loginValue() {
    const value = this.#path.reduce((/** @type {any} */ holder, name) => holder?.[name], this.data);
    return value || value === 0 ? value : undefined;
  }

  /** Puts the value under the login key, for this request alone. */
  #showLogin(/** @type {unknown} */ value) {
    const [last, ...outer] = this.#path.toReversed();
    if (value !== undefined || this.#loginValue() !== undefined) {
      const holder = outer.reduceRight((holder, name) => (isObject(holder[name]) ? holder[name] : (holder[name] = {})), this.data);
      if (value === undefined) delete holder[last];
      else holder[last] = value;
    }
    this.attributes.markStored(this.#path[0]);
    this.#login = JSON.stringify(value);
  }
}

/**
 * Acts at once, and calls back later, outside any promise that would swallow the callback's own exceptions.
 *
 * @param {() => void | Promise<void>} action
 * @param {Callback} callback
 */
function callBack(action, callback) {
  new Promise((resolve) => resolve(action())).then(
    () => queueMicrotask(() => callback()),
    (error) => queueMicrotask(() => callback(error)),
  );
}

module.exports = { ExpressSession, callBack };
