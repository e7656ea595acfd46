// Sessions for handlers that take a Request and return a Response.
"use strict";

const { makePrivate } = require("./edge.js");
const { SessionError } = require("./errors.js");
const { Session } = require("./session.js");

/** @typedef {import("./edge.js").Source} Source */

/**
 * @param {Source} edge
 * @param {Pick<Headers, "get">} headers
 */
async function open(edge, headers) {
  const session = new Session(await edge.open((name) => headers.get(name)));
  session.attributes.load();
  return session;
}

/**
 * @param {Source} edge
 * @param {Pick<Headers, "get">} headers
 */
async function readSession(edge, headers) {
  const session = await open(edge, headers);
  session.close();
  return session;
}

/**
 * @param {Source} edge
 * @param {(request: Request, session: Session, ...rest: unknown[]) => Response | Promise<Response>} handler
 * @returns {(request: Request, ...rest: unknown[]) => Promise<Response>}
 */
function withSession(edge, handler) {
  return async (request, ...rest) => {
    let session;
    try {
      session = await open(edge, request.headers);
    } catch (error) {
      if (!(error instanceof SessionError) || error.code !== "NOT_FROM_EDGE") throw error;
      return new Response("This request did not come through the edge.\n", { status: error.status });
    }
    const response = await handler(request, session, ...rest);
    session.close();

    // The headers of a redirect, or of a response from fetch, can't be changed.
    const headers = new Headers(response.headers);
    headers.append("Vary", "Edge-Session");
    const header = edge.responseHeader(session.state);
    if (header) {
      headers.append(...header);
      headers.set("Cache-Control", makePrivate(headers.get("Cache-Control") ?? ""));
    }
    // This breaks off a body whose producer has edited a value in place.
    const body = response.body?.pipeThrough(new TransformStream({ flush: () => session.flush() }));
    return new Response(body, { status: response.status, statusText: response.statusText, headers });
  };
}

module.exports = { readSession, withSession };
