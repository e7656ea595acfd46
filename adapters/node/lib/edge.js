// Where the edge is, and how a request proves that it came from there.
"use strict";

const { SessionError } = require("./errors.js");
const { isObject, roundedIntegers } = require("./json.js");
const { Verifier, splitToken } = require("./signature.js");
const { State } = require("./state.js");

/**
 * What a framework's glue needs of an Edge or a MemoryEdge.
 *
 * @typedef {object} Source
 * @property {(header: HeaderReader) => Promise<State>} open Reads a request's session.
 * @property {(state: State) => [string, string] | null} responseHeader Stores the changes, if there are any.
 *
 * @typedef {(name: string) => string | null | undefined} HeaderReader Takes a name in lower case.
 */

class Edge {
  #url;
  #secret;
  #timeout;
  #verifier;

  /** @param {import("./index.js").EdgeOptions} options */
  constructor({ url, secret, audience, insecureTrustAnyCaller, timeout = 5000 }) {
    if (!URL.canParse(url) || !/^https?:/.test(url)) throw new TypeError("url must be the edge's address, such as http://127.0.0.1:3000");
    // A secret that was read from a file often ends in a newline, which no header can.
    this.#secret = new TextEncoder().encode(secret?.trim());
    if (this.#secret.length === 0 && !audience && insecureTrustAnyCaller !== true) {
      throw new TypeError("give secret or audience, or else insecureTrustAnyCaller: true");
    }
    this.#url = url.replace(/\/+$/, "");
    this.#timeout = timeout;
    this.#verifier = audience ? new Verifier(audience, async () => (await this.#get("jwks.json", "keys", {})).value) : null;
  }

  /** @param {HeaderReader} header */
  async open(header) {
    if (this.#secret.length > 0 && !isSame(header("edge-session-secret") ?? "", this.#secret)) {
      throw new SessionError("NOT_FROM_EDGE", "Edge-Session-Secret is missing or wrong");
    }
    let text = header("edge-session") || "{}";
    if (this.#verifier) text = await this.#verifier.verify(text);
    // An edge that signs for other origins may sign for this one too.
    else if (!text.startsWith("{")) text = splitToken(text).claims;
    const context = parseObject(text);
    if (!context) throw new SessionError("NOT_FROM_EDGE", "Edge-Session is malformed");
    if (context.truncated && !context.link) throw new SessionError("UNREADABLE", "the edge gave neither all attributes' names nor a link");
    const state = new State(context, roundedIntegers(text));
    // Reading a property can't be awaited, so large attributes are fetched before the app runs.
    if (context.link) {
      const answer = await this.#get("session", "data", { authorization: `Bearer ${context.link}` });
      state.addFetched(answer.value, roundedIntegers(answer.text));
    }
    return state;
  }

  /**
   * @param {State} state
   * @returns {[string, string] | null}
   */
  responseHeader(state) {
    const update = state.header();
    return update ? ["Edge-Session-Update", update] : null;
  }

  /**
   * @param {string} path
   * @param {string} member One that the answer must have.
   * @param {Record<string, string>} headers
   */
  async #get(path, member, headers) {
    const url = `${this.#url}/.edge-session/${path}`;
    let response, text;
    try {
      response = await fetch(url, { headers, redirect: "manual", signal: AbortSignal.timeout(this.#timeout) });
      text = await response.text();
    } catch (cause) {
      throw new SessionError("UNREADABLE", `GET /.edge-session/${path} at the edge failed`, { cause });
    }
    const value = response.status === 200 ? parseObject(text) : null;
    if (!value?.[member]) throw new SessionError("UNREADABLE", `the edge answered GET /.edge-session/${path} with ${response.status} and no ${member}`);
    return { value, text };
  }
}

/**
 * The parser's own error would quote the text.
 *
 * @param {string} text
 */
function parseObject(text) {
  try {
    const value = JSON.parse(text);
    return isObject(value) ? value : null;
  } catch {
    return null;
  }
}

/**
 * Takes the same time wherever the two differ.
 *
 * @param {string} sent A header's bytes, as Latin-1.
 * @param {Uint8Array} secret
 */
function isSame(sent, secret) {
  return secret.reduce((difference, byte, index) => difference | (byte ^ sent.charCodeAt(index)), sent.length ^ secret.length) === 0;
}

/**
 * A cache between the app and the edge must not replay one user's update to another.
 *
 * @param {string} cacheControl
 */
function makePrivate(cacheControl) {
  const directives = cacheControl.split(",").map((directive) => directive.trim());
  return ["private", ...directives.filter((directive) => !/^(public|private|s-maxage|$)/i.test(directive))].join(", ");
}

module.exports = { Edge, makePrivate };
