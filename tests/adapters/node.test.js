// What the Node package does with no edge in front.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createRequire } from "node:module";
import { test } from "node:test";
import { inspect } from "node:util";
import { Edge, MemoryEdge, readSession, session, withSession } from "edge-session";
import express from "express";

const url = "http://127.0.0.1:3000";
const trusting = new Edge({ url, insecureTrustAnyCaller: true });

async function serve(t, ...handlers) {
  const server = express().use(...handlers).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close().closeAllConnections());
  return (path, headers) => fetch(`http://127.0.0.1:${server.address().port}${path}`, { headers });
}

const updateOf = (response) => JSON.parse(`[${response.headers.get("edge-session-update") ?? ""}]`);

test("the set-up needs proof", () => {
  for (const options of [{}, { secret: undefined }, { secret: "\n" }, { insecureTrustAnyCaller: "false" }]) {
    assert.throws(() => new Edge({ url, ...options }), /secret or audience/);
  }
  assert.throws(() => session({ secret: "keyboard cat" }), /takes an Edge/);
  assert.equal(createRequire(import.meta.url)("edge-session").Edge, Edge);
});

test("a test user is logged in with no edge", async (t) => {
  const edge = new MemoryEdge();
  const get = await serve(t, session(edge), (req, res) => {
    if (req.url === "/logout") return req.session.destroy(() => res.end());
    req.edgeSession.increment("visits");
    res.json([req.session.passport?.user ?? null, req.edgeSession.roles, req.session.visits]);
  });
  const cookie = edge.login("alice", ["ROLE_ADMIN"], { visits: 1 });
  for (const visits of [2, 3]) assert.deepEqual(await (await get("/", { cookie })).json(), ["alice", ["ROLE_ADMIN"], visits]);
  await get("/logout", { cookie });
  assert.deepEqual(await (await get("/", { cookie })).json(), [null, [], 1]);
});

test("an app's own login key logs in and out", async (t) => {
  const options = { loginKey: "userId", toName: (id) => `user${id}`, fromName: async (name) => Number(name.slice(4)), roles: () => ["R"] };
  const get = await serve(t, session(trusting, options), (req, res) => {
    if (req.url === "/login") req.session.userId = 7;
    if (req.url === "/logout") Object.assign(req.session, { userId: null, note: "bye" });
    res.json(req.session);
  });
  assert.deepEqual(updateOf(await get("/login"))[0].login, { user: "user7", roles: ["R"] });
  const headers = { "edge-session": '{"handle":"h","user":"user8","data":{"userId":7,"cart":1}}' };
  assert.deepEqual(await (await get("/", headers)).json(), { userId: 8, cart: 1 });
  assert.deepEqual(updateOf(await get("/logout", headers)), [{ logout: true, set: { note: "bye" } }]);
});

test("the headers of writeHead join the update", async (t) => {
  const forms = [{ "Cache-Control": "public, max-age=5", Vary: "Accept" }, ["Cache-Control", "public, max-age=5", "Vary", "Accept"]];
  const get = await serve(t, session(trusting), (req, res) => {
    req.session.a = 1;
    res.writeHead(201, "Made", forms[req.query.form]).end();
  });
  for (const form of forms.keys()) {
    const response = await get(`/?form=${form}`);
    const seen = [response.statusText, response.headers.get("cache-control"), response.headers.get("vary"), updateOf(response)];
    assert.deepEqual(seen, ["Made", "private, max-age=5", "Accept, Edge-Session", [{ set: { a: 1 } }]]);
  }
});

test("save reports what can't be stored, and the app can recover", async (t) => {
  const get = await serve(t, session(trusting), (req, res) => {
    req.session.cart = "x".repeat(70_000);
    req.session.save((error) => {
      req.session.cart = "tea";
      res.send(error.code);
    });
  });
  const response = await get("/");
  assert.deepEqual([await response.text(), updateOf(response)], ["UNSTORABLE", [{ set: { cart: "tea" } }]]);
});

test("a redirect carries the update, and a session with no response only reads", async () => {
  const handler = withSession(trusting, (request, session, target) => {
    session.data.a = 1;
    return Response.redirect(target, 303);
  });
  const response = await handler(new Request(url), `${url}/next`);
  assert.deepEqual([response.status, response.headers.get("location"), updateOf(response)], [303, `${url}/next`, [{ set: { a: 1 } }]]);

  const current = await readSession(trusting, new Headers({ "edge-session": '{"user":"alice","data":{"a":1},"csrf":"secret"}' }));
  assert.deepEqual([current.user, current.data.a], ["alice", 1]);
  assert.throws(() => (current.data.a = 2), { code: "UNSTORABLE" });
  assert.doesNotMatch(inspect(current), /secret/);
});

test("a damaged header is read or refused", async () => {
  let seed = 1;
  const pick = (list) => list[(seed = (seed * 48271) % 0x7fffffff) % list.length];
  for (let round = 0; round < 3000; round++) {
    const text = [...pick(['{"user":"a","data":{"k":[12345678901234567]},"omitted":["o"]}', "e30.eyJkYXRhIjp7ImsiOjF9fQ.AA"])];
    text[pick([...text.keys()])] = pick(['"', "{", "[", ".", "", "\xff", "\\", "=", "0"]);
    await readSession(trusting, new Headers({ "edge-session": text.join("") })).catch((error) => assert.equal(error.code, "NOT_FROM_EDGE"));
  }
});
