// What every adapter must do, through the real edge and its framework's real server.
//
// Each app in apps/ answers POST /run, whose body is a list of steps such as ["set", "cart", 7], with the list of their
// results. It takes them with its framework's own calls. GET /late changes the session after the response's head.
import assert from "node:assert/strict";
import { generateKeyPair, sign } from "node:crypto";
import { after, describe, test } from "node:test";
import { promisify } from "node:util";
import { until } from "../browser/support/process.js";
import { startSite } from "./support/site.js";
import { Visitor } from "./support/visitor.js";

const TEXTS = ["Müller", "你", "🦀", "\x7f\x00\r\n\t\u2028", `"\\'<b>&amp;,{};%2F`, " ", ""];
const LARGE = { items: Array.from({ length: 1000 }, () => "你") };

const { stack, apps, helper, privateKey, edge } = await startSite(after);
const admin = (path, options) => stack.admin(edge, path, options);
const sessionsOf = async (user) => (await admin(`users/${encodeURIComponent(user)}/sessions`)).sessions;
const hashOf = (visitor) => `spring:session:sessions:${atob(visitor.id)}`;
const [publicKey] = (await admin("jwks.json")).keys;
const { kid } = publicKey;
// Node 20 can deadlock when it exports a key from generateKeyPairSync as a JWK.
const newKeyPair = () => promisify(generateKeyPair)("ec", { namedCurve: "P-256" });

/** Has an origin with no adapter send the update. */
async function elsewhere(visitor, update) {
  const response = await visitor.at({ url: edge.url }).fetch("/update", { method: "POST", body: update.length ? update : JSON.stringify(update) });
  assert.equal(response.status, 200, await response.text());
}

function token(app, claims, { key = privateKey, header = {} } = {}) {
  const all = { iss: "edge-session", aud: app.origin, exp: Math.floor(Date.now() / 1000) + 600, ...claims };
  const signed = [{ alg: "ES256", kid, ...header }, all].map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
  return `${signed}.${sign("sha256", Buffer.from(signed), { key, dsaEncoding: "ieee-p1363" }).toString("base64url")}`;
}

/** The headers with which the edge would send that context. */
function proof(app, context) {
  if (app.isSigned) return { "edge-session": token(app, context) };
  return { "edge-session": JSON.stringify(context), "edge-session-secret": stack.originSecret };
}

/** Goes round the edge. */
function direct(app, headers, ...steps) {
  return fetch(`${app.origin}/run`, { method: "POST", headers: { "content-type": "application/json", ...headers }, body: JSON.stringify(steps) });
}

function conformance(app) {
  const only = (feature) => (app.has.includes(feature) ? test : () => {});
  const named = (user) => `${user}@${app.name}`;

  test("reading makes no session", async () => {
    const visitor = new Visitor(app);
    assert.deepEqual(await visitor.run(["user"], ["get", "cart"], ["keys"], ["roles"]), [null, "absent", [], []]);
    assert.equal(visitor.id, undefined);
  });

  test("any text is read back, as a value, a name and a user", async () => {
    const visitor = new Visitor(app);
    const names = [...TEXTS.filter(Boolean), "__proto__", "constructor"];
    const values = { texts: TEXTS, numbers: [0, -1, 1.5, 2 ** 40], other: [true, false, null, {}, []], empty: "", no: false, zero: 0 };
    const entries = [...Object.entries(values), ...names.map((name) => [name, { [name]: name }])];
    const user = named("Jürgen 你/🦀");
    await visitor.run(["login", user], ...entries.map((entry) => ["set", ...entry]));
    assert.deepEqual(await visitor.run(["user"], ...entries.map(([name]) => ["get", name])), [user, ...entries.map(([, value]) => value)]);
    const stored = await admin(`sessions/${(await sessionsOf(user))[0].handle}`);
    for (const [name, value] of entries) assert.deepEqual(stored.data[name], value, name);
  });

  only("null")("a null is read back, and is absent for other origins", async () => {
    const visitor = new Visitor(app);
    await visitor.run(["set", "coupon", "x"]);
    await visitor.run(["set", "coupon", null]);
    assert.deepEqual(await visitor.run(["get", "coupon"], ["keys"]), [null, ["coupon"]]);
    assert.doesNotMatch(stack.redisCli("hget", hashOf(visitor), "sessionAttr:coupon"), /\S/);
    await visitor.run(["remove", "coupon"]);
    assert.equal(await visitor.get("coupon"), "absent");
    await visitor.run(["set", "coupon", null], ["append", "coupon", "y"]);
    assert.deepEqual(await visitor.get("coupon"), ["y"]);
  });

  test("only what changed is sent, with nested edits", async () => {
    const headers = proof(app, { handle: "h", user: null, roles: [], data: { same: { b: 1, a: [2] }, cart: { items: [1] }, old: 1, idle: 1 } });
    const steps = [["get", "idle"], ["set", "same", { b: 1, a: [2] }]];
    assert.equal((await direct(app, headers, ...steps)).headers.get("edge-session-update"), null);
    const response = await direct(app, headers, ...steps, ["push", "cart", "ü\x7f"], ["remove", "old"]);
    assert.equal(response.headers.get("edge-session-update"), String.raw`{"remove":["old"],"set":{"cart":{"items":[1,"\u00fc\u007f"]}}}`);
    assert.match(response.headers.get("cache-control"), /private/);
    assert.match(response.headers.get("vary"), /Edge-Session/);
  });

  test("a large value is read, edited, replaced and removed", async () => {
    const visitor = new Visitor(app);
    await visitor.run(["set", "cart", LARGE], ["set", "small", 1]);
    assert.deepEqual(await visitor.run(["get", "cart"], ["keys"]), [LARGE, ["cart", "small"]]);
    await visitor.run(["push", "cart", "tea"]);
    assert.deepEqual((await visitor.get("cart")).items, [...LARGE.items, "tea"]);
    await visitor.run(["set", "cart", "x".repeat(65_000)]);
    await visitor.run(["login", named("large")]);
    assert.equal(await visitor.get("cart"), "x".repeat(65_000));
    await visitor.run(["remove", "cart"]);
    assert.deepEqual(await visitor.run(["get", "cart"], ["get", "small"]), ["absent", 1]);
  });

  test("a value grows past the update's limit by appends, and outlives a login", async () => {
    const visitor = new Visitor(app);
    const pages = ["a", "b", "c"].map((letter) => letter.repeat(40_000));
    await visitor.run(["append", "pages", pages[0]]);
    await visitor.run(["append", "pages", pages[1]]);
    assert.deepEqual((await visitor.run(["append", "pages", pages[2]], ["get", "pages"]))[1], pages);
    await visitor.run(["login", named("writer")]);
    assert.deepEqual(await visitor.get("pages"), pages);
  });

  test("more attributes than the header can name", async () => {
    const visitor = new Visitor(app);
    const names = Array.from({ length: 300 }, (_, index) => `an-attribute-with-a-long-name-${1000 + index}`);
    await visitor.run(["login", named("many")], ...names.map((name) => ["set", name, name]));
    await visitor.run(["set", names[299], 1], ["remove", names[298]]);
    const expected = [named("many"), 1, "absent", names[297], names.toSpliced(298, 1)];
    assert.deepEqual(await visitor.run(["user"], ["get", names[299]], ["get", names[298]], ["get", names[297]], ["keys"]), expected);
  });

  only("lazy")("a large value is fetched only when it is read, and once", async () => {
    const visitor = new Visitor(app);
    await visitor.run(["login", named("lazy")], ["set", "cart", LARGE]);
    const before = app.links.length;
    await visitor.run(["user"], ["get", "small"], ["set", "small", 1]);
    assert.equal(app.links.length, before);
    await visitor.run(["get", "cart"], ["get", "cart"]);
    assert.equal(app.links.length, before + 1);
  });

  test("a large value that can't be fetched is an error, and never absent", async (t) => {
    t.after(() => delete app.fault);
    const visitor = new Visitor(app);
    await visitor.run(["set", "cart", LARGE]);
    const faults = [
      (response) => response.writeHead(503).end("{}"),
      (response) => response.writeHead(401).end("{}"),
      (response) => response.writeHead(307, { location: `${edge.url}/.edge-session/session` }).end(),
      (response) => response.end("<html>"),
      (response) => response.end("{}"),
      (response) => response.destroy(),
      // No answer at all, which takes the adapter's timeout. nginx changes nothing about that.
      ...(app.isSigned ? [] : [() => {}]),
    ];
    for (app.fault of faults) await visitor.fails(["get", "cart"]);
    // The edge gives no link if Redis fails just then.
    for (const context of [{ omitted: ["cart"] }, { omitted: [], truncated: true }]) {
      assert.ok((await direct(app, proof(app, { handle: "h", data: {}, ...context }), ["get", "cart"])).status >= 500);
    }
    for (const link of app.links) assert.ok(!app.log.includes(link) && !edge.log.includes(link), "a link is in a log");
  });

  test("a value with no JSON form can't be read, and stays until it is replaced", async () => {
    const visitor = new Visitor(app);
    await visitor.run(["set", "small", 1]);
    stack.redisCli("eval", String.raw`redis.call("hset", KEYS[1], "sessionAttr:java", "\172\237\0\5damaged")`, "1", hashOf(visitor));
    await visitor.fails(["get", "java"]);
    assert.deepEqual((await visitor.run(["login", named("java")], ["keys"]))[1], ["small"]);
    await visitor.fails(["get", "java"]);
    await visitor.run(["set", "java", 2]);
    assert.equal(await visitor.get("java"), 2);
  });

  only("rounding")("an integer that JavaScript rounds is not written back", async () => {
    const visitor = new Visitor(app);
    await elsewhere(visitor, `{"set":{"order":{"id":9007199254740993,"items":[]}}}`);
    await visitor.run(["get", "order"], ["set", "other", 1]);
    await visitor.fails(["push", "order", 1]);
  });

  test("a change that can't be stored is an error, and the app lives on", async () => {
    const visitor = new Visitor(app);
    await visitor.run(["set", "cart", "tea"]);
    await visitor.fails(["set", "cart", "你".repeat(11_000)]);
    for (const name of ["edge.handle", "SPRING_SECURITY_CONTEXT", "_null.x", "", "x".repeat(257)]) await visitor.fails(["set", name, 1]);
    await visitor.fails(["increment", "cart", 1]);
    assert.equal(await visitor.get("cart"), "tea");
  });

  test("a change after the head breaks off the response", async () => {
    const visitor = new Visitor(app);
    await visitor.run(["set", "cart", { items: [] }]);
    for (const path of ["/late", "/late?nested"]) {
      const start = app.log.length;
      const outcome = await visitor.fetch(path).then((response) => (response.ok ? response.text() : "failed")).catch(() => "failed");
      assert.equal(outcome, "failed");
      await until("the app to log the cause", () => /response('s)? head/.test(app.log.slice(start)), 30_000);
    }
    assert.deepEqual(await visitor.get("cart"), { items: [] });
  });

  test("behind a gateway's check it reads, and any change fails", async () => {
    const headers = proof(app, { handle: "h", user: named("bob"), roles: [], read_only: true, data: { cart: 7 } });
    assert.deepEqual(await (await direct(app, headers, ["get", "cart"])).json(), [7]);
    for (const step of [["set", "cart", 8], ["login", named("ann")], ["logout"]]) {
      assert.ok((await direct(app, headers, step)).status >= 500, step[0]);
    }
  });

  test("parallel tabs lose nothing", async () => {
    const visitor = new Visitor(app);
    await visitor.run(["set", "visits", 10], ["set", "cart", { lamp: 1, mug: 1 }]);
    const tabs = [0, 1, 2, 3, 4];
    const steps = (tab) => [["set", `tab${tab}`, tab], ["increment", "visits", 2], ["append", "seen", tab], ["merge", "cart", { [tab]: 1, lamp: null }]];
    const results = await Promise.all(tabs.map((tab) => visitor.run(["meet", `${helper}/meet/${app.name}/${tabs.length}`], ...steps(tab), ["get", "visits"])));
    assert.deepEqual(results.map((result) => result.at(-1)), [12, 12, 12, 12, 12]);
    const [visits, seen, cart, ...own] = await visitor.run(["get", "visits"], ["get", "seen"], ["get", "cart"], ...tabs.map((tab) => ["get", `tab${tab}`]));
    assert.deepEqual([visits, seen.sort(), cart, own], [20, tabs, { 0: 1, 1: 1, 2: 1, 3: 1, 4: 1, mug: 1 }, tabs]);
  });

  test("edits and assignments of one request apply in order", async () => {
    const visitor = new Visitor(app);
    await visitor.run(["set", "a", 1], ["increment", "a", 2], ["increment", "b", 5], ["set", "b", 1], ["merge", "c", { items: [1] }], ["push", "c", 2]);
    await visitor.run(["increment", "b", 1], ["remove", "b"], ["remove", "a"], ["increment", "a", 7], ["increment", "a", 1]);
    assert.deepEqual(await visitor.run(["get", "a"], ["get", "b"], ["get", "c"]), [8, "absent", { items: [1, 2] }]);
  });

  test("a login is the edge's, with a new id, and a logout ends the session", async () => {
    const visitor = new Visitor(app);
    const alice = named("alice");
    await visitor.run(["set", "cart", "tea"]);
    const planted = visitor.copy();
    await visitor.run(["login", alice]);
    assert.notEqual(visitor.id, planted.id);
    assert.deepEqual(await visitor.run(["user"], ["get", "cart"]), [alice, "tea"]);
    assert.deepEqual(await planted.run(["user"], ["get", "cart"]), [null, "absent"]);
    assert.equal((await sessionsOf(alice)).length, 1);

    const earlier = visitor.copy();
    await visitor.run(["login", alice]);
    assert.notEqual(visitor.id, earlier.id);
    const stolen = visitor.copy();
    assert.deepEqual((await visitor.run(["logout"], ["user"], ["get", "cart"])).slice(1), [null, "absent"]);
    assert.equal(visitor.id, undefined);
    assert.deepEqual(await stolen.run(["user"], ["get", "cart"]), [null, "absent"]);
    assert.deepEqual(await sessionsOf(alice), []);
  });

  test("another user's login gets nothing of the first one's", async () => {
    const visitor = new Visitor(app);
    await visitor.run(["login", named("first")], ["set", "cart", "tea"], ["set", "theme", "dark"]);
    await visitor.run(["login", named("second"), ...(app.has.includes("express") ? [false] : [])], ["set", "theme", "dark"]);
    assert.deepEqual(await visitor.run(["user"], ["get", "cart"], ["get", "theme"]), [named("second"), "absent", "dark"]);
    assert.deepEqual(await sessionsOf(named("first")), []);
  });

  test("a revocation holds, also for a remembered login", async () => {
    const [phone, laptop] = [new Visitor(app), new Visitor(app)];
    const bob = named("bob");
    for (const device of [phone, laptop]) await device.run(["login", bob]);
    const response = await laptop.post([["remember", 7200]]);
    assert.match(response.headers.getSetCookie().join("\n"), /^SESSION=.*Max-Age=34560000/m);
    await laptop.run(["revokeOthers"]);
    assert.deepEqual([await phone.user(), await laptop.user()], [null, bob]);
    const [{ expires }] = await sessionsOf(bob);
    assert.ok(Math.abs(expires - Date.now() - 7_200_000) < 600_000, `${expires}`);
    await admin(`users/${bob}/sessions`, { method: "DELETE" });
    assert.equal(await laptop.user(), null);
  });

  test("a login made elsewhere is the current user, and ends here too", async () => {
    const visitor = new Visitor(app);
    const [carol, dave] = [named("carol"), named("dave")];
    await visitor.run(["register", carol], ["register", dave]);
    await elsewhere(visitor, { login: { user: carol, roles: ["ROLE_USER"] }, set: { cart: "tea" } });
    const { id } = visitor;
    for (let times = 0; times < 2; times++) assert.deepEqual(await visitor.run(["user"], ["roles"], ["get", "cart"]), [carol, ["ROLE_USER"], "tea"]);
    assert.equal(visitor.id, id);
    await visitor.run(["logout"]);
    assert.deepEqual(await sessionsOf(carol), []);

    await elsewhere(visitor, { login: { user: carol, roles: ["ROLE_USER"] }, set: { cart: "tea" } });
    await visitor.run(["login", carol]);
    assert.deepEqual(await visitor.run(["user"], ["roles"]), [carol, ["ROLE_USER"]]);
    // As Spring does, which keeps the attributes when another user logs in.
    const field = "sessionAttr:org.springframework.session.FindByIndexNameSessionRepository.PRINCIPAL_NAME_INDEX_NAME";
    stack.redisCli("eval", String.raw`redis.call("hset", KEYS[1], ARGV[1], "\172\237\0\5t\0" .. string.char(#ARGV[2]) .. ARGV[2])`, "1", hashOf(visitor), field, dave);
    assert.equal(await visitor.user(), dave);
  });

  only("accounts")("a user whom the app does not know is a stranger to it, and stays logged in", async () => {
    const visitor = new Visitor(app);
    await elsewhere(visitor, { login: { user: named("unknown") } });
    assert.deepEqual(await visitor.run(["user"], ["set", "cart", "tea"]), [null, null]);
    assert.equal(await visitor.user(), null);
    assert.equal((await sessionsOf(named("unknown"))).length, 1);
  });

  only("flash")("a flash message is shown once, also after a logout", async () => {
    const visitor = new Visitor(app);
    assert.deepEqual(await visitor.run(["flashes"]), [[]]);
    assert.equal(visitor.id, undefined);
    await visitor.run(["login", named("flash")], ["flash", "Grüezi"]);
    assert.deepEqual(await visitor.run(["flashes"]), [["Grüezi"]]);
    await visitor.run(["logout"], ["flash", "再见"]);
    assert.deepEqual(await visitor.run(["user"], ["flashes"]), [null, ["再见"]]);
    assert.deepEqual(await visitor.run(["flashes"]), [[]]);
  });

  only("key")("a new session has its key at once, and keeps it", async () => {
    const visitor = new Visitor(app);
    const [key] = await visitor.run(["key"]);
    assert.match(key, /.{32}/);
    assert.deepEqual(await visitor.run(["key"], ["keys"]), [key, []]);
    assert.notEqual(key, atob(visitor.id));
  });

  only("express")("Passport drops or keeps the data as keepSessionInfo says", async () => {
    const visitor = new Visitor(app);
    await visitor.run(["set", "cart", "tea"]);
    await visitor.run(["login", named("erin"), false]);
    assert.deepEqual(await visitor.run(["user"], ["get", "cart"], ["set", "cart", "mug"]), [named("erin"), "absent", null]);
    await visitor.run(["logout", true]);
    assert.deepEqual(await visitor.run(["user"], ["get", "cart"]), [null, "mug"]);
    assert.deepEqual(await sessionsOf(named("erin")), []);
  });

  only("django")("a new password ends the user's other sessions", async () => {
    const [phone, laptop] = [new Visitor(app), new Visitor(app)];
    for (const device of [phone, laptop]) await device.run(["login", named("frank")]);
    const { id } = laptop;
    await laptop.run(["changePassword"]);
    assert.notEqual(laptop.id, id);
    assert.deepEqual([await phone.user(), await laptop.user()], [null, named("frank")]);
    assert.equal((await sessionsOf(named("frank"))).length, 1);
  });

  only("django")("async views log in, read a large value and log out", async () => {
    const visitor = new Visitor(app);
    const ask = async (query) => (await visitor.fetch(`/async?name=cart${query}`)).json();
    await visitor.run(["set", "cart", LARGE]);
    assert.deepEqual((await ask("&login=root"))[1], LARGE);
    assert.deepEqual(await ask(""), ["root", LARGE]);
    await ask("&logout");
    assert.equal(visitor.id, undefined);
  });

  only("django")("the admin logs in and out, with its CSRF token in the session", async () => {
    const visitor = new Visitor(app);
    const submit = async (page, action, fields) => {
      const [, csrfmiddlewaretoken] = /"csrfmiddlewaretoken" value="(\w+)"/.exec(await (await visitor.fetch(page)).text());
      return visitor.fetch(action, { method: "POST", body: new URLSearchParams({ csrfmiddlewaretoken, ...fields }) });
    };
    assert.equal((await submit("/admin/login/", "/admin/login/", { username: "root", password: "s3cret" })).status, 302);
    assert.equal((await submit("/admin/auth/group/add/", "/admin/auth/group/add/", { name: "Bäcker" })).status, 302);
    assert.match(await (await visitor.fetch("/admin/")).text(), /Bäcker<\/a>” was added successfully/);
    assert.equal((await submit("/admin/", "/admin/logout/")).status, 200);
    assert.equal(await visitor.user(), null);
  });

  test("a forged header is not believed", async () => {
    const context = { handle: "h", user: "root", roles: [], data: {} };
    const plain = JSON.stringify(context);
    const stranger = (await newKeyPair()).privateKey;
    const [header, claims, signature] = token(app, context).split(".");
    const tokens = [
      token(app, context, { key: stranger }),
      token(app, context, { key: stranger, header: { kid: "another" } }),
      token(app, context, { header: { kid: ["a"] } }),
      token(app, { ...context, aud: "http://127.0.0.1:1" }),
      token(app, { ...context, iss: "another" }),
      token(app, { ...context, exp: Math.floor(Date.now() / 1000) - 30 }),
      token(app, { ...context, exp: undefined }),
      token(app, context, { header: { alg: "none" } }).replace(/[^.]*$/, ""),
      `${header}.${token(app, { ...context, user: "other" }).split(".")[1]}.${signature}`,
      ...["..", "a.b.c", "bnVsbA.bnVsbA.", "W10.W10.W10", `${header}.${claims}`, `${header}.${claims}.${signature}.`, "\xff"],
    ];
    const secrets = ["", "wrong", stack.originSecret.slice(0, -1), `${stack.originSecret}0`, "\xff"];
    const forgeries = [
      {},
      ...[plain, ...tokens].map((text) => ({ "edge-session": text })),
      ...secrets.map((secret) => ({ "edge-session": plain, "edge-session-secret": secret })),
      // An app that checks signatures is not moved by the secret, and one that checks the secret still parses with care.
      ...(app.isSigned ? [plain] : ["{", "[]", "null", "..", "a.W10.b", `{"a":${"[".repeat(3000)}`]).map((text) => ({ "edge-session": text, "edge-session-secret": stack.originSecret })),
    ];
    for (const headers of forgeries) {
      const response = await direct(app, headers, ["set", "a", 1]);
      assert.deepEqual([response.status, response.headers.get("edge-session-update")], [403, null], JSON.stringify(headers));
    }
    assert.deepEqual(await (await direct(app, proof(app, { ...context, aud: ["http://127.0.0.1:1", app.origin] }), ["user"])).json(), ["root"]);
    assert.deepEqual(await (await new Visitor(app).post([["user"]], proof(app, context))).json(), [null]);
    assert.equal(await (await fetch(`${app.origin}/health`, { headers: { "edge-session": plain } })).text(), "ok");
  });

  test("a bearer token's user is read with no update", async () => {
    const response = await direct(app, proof(app, { handle: null, user: "root", roles: [], data: {} }), ["user"]);
    assert.deepEqual([await response.json(), response.headers.get("edge-session-update")], [["root"], null]);
  });

  if (app.isSigned) {
    test("a new signing key is learnt, and a known one works while the keys can't be fetched", async (t) => {
      t.after(() => delete app.keys);
      const pair = await newKeyPair();
      const status = async (options) => (await direct(app, { "edge-session": token(app, {}, options) }, ["user"])).status;
      const withNewKey = () => status({ key: pair.privateKey, header: { kid: "new" } });
      assert.equal(await status(), 200);
      app.keys = (response) => response.writeHead(503).end();
      await until("the app to ask for the keys", async () => (await withNewKey()) === 503, 30_000);
      assert.equal(await status(), 200);
      app.keys = (response) => response.end(JSON.stringify({ keys: [publicKey, { ...pair.publicKey.export({ format: "jwk" }), kid: "new" }] }));
      await until("the app to take the new key", async () => (await withNewKey()) === 200, 30_000);
    });
  } else {
    test("a signed context is read by an app that checks only the secret", async () => {
      const headers = { "edge-session": token(app, { handle: "h", data: { name: "Müller" } }), "edge-session-secret": stack.originSecret };
      assert.deepEqual(await (await direct(app, headers, ["get", "name"])).json(), ["Müller"]);
    });
  }
}

describe("each adapter", { concurrency: 4 }, () => {
  for (const app of apps) describe(app.name, { concurrency: 1 }, () => conformance(app));
});

test("one login and one cart pass through every app, whichever made them", async () => {
  const user = "shared";
  for (const app of apps) await new Visitor(app).run(["register", user]);
  for (const first of apps.filter((app) => !app.isSigned)) {
    const visitor = new Visitor(first);
    await visitor.run(["login", user], ["set", "cart", { items: [] }]);
    for (const app of apps) assert.equal((await visitor.at(app).run(["user"], ["push", "cart", app.name]))[0], user, `${first.name}, then ${app.name}`);
    assert.deepEqual(await visitor.get("cart"), { items: apps.map((app) => app.name) });
  }
});
