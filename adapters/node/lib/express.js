// Middleware for Express, Connect and node:http. It puts the update in the response's head.
"use strict";

const { makePrivate } = require("./edge.js");
const { ExpressSession, callBack } = require("./express-session.js");

/**
 * @typedef {import("node:http").IncomingMessage & { session?: unknown }} Request
 * @typedef {import("node:http").ServerResponse} Response
 */

/**
 * @param {import("./edge.js").Source} edge
 * @param {import("./index.js").SessionOptions} [options]
 * @returns {(request: Request, response: Response, next: import("./index.js").Callback) => void}
 */
function session(edge, options = {}) {
  if (typeof edge?.open !== "function") throw new TypeError("session() takes an Edge: session(new Edge({ url, secret }))");
  const { unset = "keep", onError = (error) => console.error(error) } = options;
  if (unset !== "keep" && unset !== "destroy") throw new TypeError('the unset option must be "destroy" or "keep"');

  return (request, response, next) => {
    if (request.session) return next();
    callBack(async () => {
      const state = await edge.open((name) => request.headers[name]?.toString());
      const current = new ExpressSession(state, request, { ...options, onError });
      await current.load();
      Object.defineProperties(request, {
        edgeSession: { configurable: true, value: current },
        sessionID: { configurable: true, get: () => current.id },
      });
      watch(response, {
        beforeHead() {
          current.close();
          const header = edge.responseHeader(state);
          append(response, "Vary", "Edge-Session");
          if (!header) return;
          append(response, ...header);
          response.setHeader("Cache-Control", makePrivate(`${response.getHeader("Cache-Control") ?? ""}`));
        },
        afterHead: () => current.flush(),
        onError: (error) => onError(error, request),
      });
    }, next);
  };
}

/**
 * Runs `beforeHead` once, and `afterHead` at the body's end and when the response closes. An exception from either
 * fails the response. It is not thrown at the app, since a throw in a callback would end the process.
 *
 * @param {Response} response
 * @param {{ beforeHead(): void, afterHead(): void, onError(error: unknown): void }} hooks
 */
function watch(response, { beforeHead, afterHead, onError }) {
  const { writeHead, write, end } = response;
  let hasHead = false;
  let hasFailed = false;

  /** Returns whether the app's response may go on. */
  function check(/** @type {() => void} */ hook) {
    if (hasFailed) return false;
    try {
      hook();
      return true;
    } catch (error) {
      if (!response.headersSent) {
        for (const name of response.getHeaderNames()) response.removeHeader(name);
        Reflect.apply(writeHead, response, [500, "Internal Server Error", { "Content-Type": "text/plain" }]);
        Reflect.apply(end, response, ["The session could not be stored.\n"]);
      } else if (!response.writableEnded) {
        response.destroy();
      }
      hasFailed = true;
      onError(error);
      return false;
    }
  }

  function startHead() {
    if (hasHead) return !hasFailed;
    hasHead = true;
    return check(beforeHead);
  }

  /** Drops the app's output, and still calls its callback. */
  function drop(/** @type {unknown[]} */ args) {
    const callback = args.at(-1);
    if (typeof callback === "function") queueMicrotask(() => callback(new Error("the session could not be stored")));
  }

  response.writeHead = (/** @type {number} */ status, /** @type {any[]} */ ...rest) => {
    if (hasHead) return hasFailed ? response : Reflect.apply(writeHead, response, [status, ...rest]);
    const message = typeof rest[0] === "string" ? [rest[0]] : [];
    setHeaders(response, rest[1] ?? rest[message.length]);
    return startHead() ? Reflect.apply(writeHead, response, [status, ...message]) : response;
  };
  response.write = (/** @type {unknown[]} */ ...args) => {
    if (startHead()) return Reflect.apply(write, response, args);
    drop(args);
    return true;
  };
  response.end = (/** @type {unknown[]} */ ...args) => {
    if (hasHead ? check(afterHead) : startHead()) return Reflect.apply(end, response, args);
    drop(args);
    return response;
  };
  // Socket.IO passes a response that is no emitter.
  response.once?.("close", () => hasHead && check(afterHead));
}

/**
 * Applies the headers of a call to `writeHead` early, so that they don't replace those of the session.
 *
 * @param {Response} response
 * @param {import("node:http").OutgoingHttpHeaders | any[] | undefined} headers
 */
function setHeaders(response, headers) {
  const list = Array.isArray(headers) ? headers : Object.entries(headers ?? {});
  const pairs = Array.isArray(list[0]) ? list : list.flatMap((name, index) => (index % 2 === 0 ? [[name, list[index + 1]]] : []));
  for (const [name] of pairs) response.removeHeader(name);
  for (const [name, value] of pairs) append(response, name, value);
}

/**
 * @param {Response} response
 * @param {string} name
 * @param {string} value
 */
function append(response, name, value) {
  const earlier = response.getHeader(name);
  response.setHeader(name, earlier === undefined ? value : [earlier, value].flat().map(String));
}

module.exports = { session };
