// Checks a context that the edge has signed, with Web Crypto, which every runtime has.
"use strict";

const { SessionError } = require("./errors.js");

const KEYS_MAX_AGE_MS = 300_000;
/** However many tokens name an unknown key, the edge is asked no more often than this. */
const RETRY_MS = 1000;
const CLOCK_SKEW_SECONDS = 5;

/** @typedef {import("node:crypto").webcrypto.CryptoKey} Key */

/** @param {string} part */
function bytesOf(part) {
  return Uint8Array.from(atob(part.replaceAll("-", "+").replaceAll("_", "/")), (character) => character.charCodeAt(0));
}

/**
 * A JWT's parts, unchecked.
 *
 * @param {string} token
 */
function splitToken(token) {
  try {
    const parts = token.split(".");
    if (parts.length !== 3) throw new Error("a JWT has three parts");
    const [header, claims] = parts.slice(0, 2).map((part) => new TextDecoder().decode(bytesOf(part)));
    const { alg, kid } = JSON.parse(header);
    return { alg, kid, claims, signed: new TextEncoder().encode(`${parts[0]}.${parts[1]}`), signature: bytesOf(parts[2]) };
  } catch {
    throw new SessionError("NOT_FROM_EDGE", "Edge-Session is not a JWT");
  }
}

class Verifier {
  #audience;
  #fetchKeys;
  /** @type {Map<string, Key>} */
  #keys = new Map();
  #fetchedAt = -Infinity;
  #askedAt = -Infinity;
  /** @type {Promise<void> | undefined} */
  #refresh;

  /**
   * @param {string} audience
   * @param {() => Promise<any>} fetchKeys
   */
  constructor(audience, fetchKeys) {
    this.#audience = audience;
    this.#fetchKeys = fetchKeys;
  }

  /**
   * @param {string} token
   * @returns {Promise<string>} The claims, as JSON.
   */
  async verify(token) {
    const { alg, kid, claims, signed, signature } = splitToken(token);
    const key = alg === "ES256" && (await this.#key(kid));
    if (!key || !(await crypto.subtle.verify({ name: "ECDSA", hash: "SHA-256" }, key, signature, signed))) {
      throw new SessionError("NOT_FROM_EDGE", "Edge-Session is not signed by the edge");
    }
    const { iss, aud, exp } = JSON.parse(claims);
    if (iss !== "edge-session" || ![aud].flat().includes(this.#audience)) {
      throw new SessionError("NOT_FROM_EDGE", "Edge-Session is signed for another audience");
    }
    if (!(Date.now() / 1000 < exp + CLOCK_SKEW_SECONDS)) throw new SessionError("NOT_FROM_EDGE", "Edge-Session has expired");
    return claims;
  }

  /** @param {string} id */
  async #key(id) {
    if (!this.#areFresh() || !this.#keys.has(id)) {
      if (performance.now() - this.#askedAt >= RETRY_MS) this.#refresh ??= this.#load().finally(() => (this.#refresh = undefined));
      await this.#refresh;
      if (!this.#areFresh()) throw new SessionError("UNREADABLE", "the edge's public keys could not be fetched");
    }
    return this.#keys.get(id);
  }

  #areFresh() {
    return performance.now() - this.#fetchedAt < KEYS_MAX_AGE_MS;
  }

  async #load() {
    try {
      const keys = new Map();
      for (const key of (await this.#fetchKeys()).keys) {
        keys.set(key.kid, await crypto.subtle.importKey("jwk", key, { name: "ECDSA", namedCurve: "P-256" }, false, ["verify"]));
      }
      this.#keys = keys;
      this.#fetchedAt = performance.now();
    } finally {
      this.#askedAt = performance.now();
    }
  }
}

module.exports = { Verifier, splitToken };
