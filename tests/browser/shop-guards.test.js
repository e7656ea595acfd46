// What the shop does with requests that no page of its own would send.
import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { test } from "node:test";
import { Stack } from "./support/stack.js";

test("the shop's guards", async (t) => {
  const stack = await Stack.start((stop) => t.after(stop));
  const { shop, edge } = await stack.addShop();
  const post = (url, form, headers) => fetch(url, { method: "POST", body: new URLSearchParams(form), headers, redirect: "manual" });
  const fromEdge = (handle, data = {}) => ({ "edge-session-secret": stack.originSecret, "edge-session": JSON.stringify({ handle, data }) });
  const lamps = async () => Number((await (await fetch(edge.url)).text()).match(/(\d+) of 3 in stock/)[1]);

  function deliver(event, { key = stack.webhookKey, age = 0 } = {}) {
    const [body, timestamp] = [JSON.stringify(event), `${Math.floor(Date.now() / 1000) - age}`];
    const signature = createHmac("sha256", key).update(`id.${timestamp}.${body}`).digest("base64");
    const headers = { "webhook-id": "id", "webhook-timestamp": timestamp, "webhook-signature": `v1,AAAA v1,${signature}` };
    return fetch(`${shop.url}/hooks/session`, { method: "POST", body, headers }).then(({ status }) => status);
  }

  await t.test("it believes only the edge", async () => {
    for (const secret of ["", "wrong", `${stack.originSecret}0`]) {
      const response = await fetch(shop.url, { headers: { ...fromEdge("a"), "edge-session-secret": secret } });
      assert.equal(response.status, 403);
    }
    assert.equal((await fetch(shop.url, { headers: fromEdge("a") })).status, 200);
  });

  await t.test("the edge refuses a form from another site", async () => {
    assert.equal((await post(`${edge.url}/login`, { user: "eve" }, { "sec-fetch-site": "cross-site" })).status, 403);
    assert.equal((await post(`${edge.url}/login`, { user: "eve" }, { "sec-fetch-site": "same-origin" })).status, 303);
  });

  await t.test("only a fresh, signed ending releases stock, and only once", async () => {
    for (const handle of ["one", "two"]) await post(`${shop.url}/cart`, { add: "lamp" }, fromEdge(handle));
    const ending = { type: "expired", reason: "idle", handle: "one" };
    assert.equal(await deliver(ending, { key: "another key" }), 403);
    assert.equal(await deliver(ending, { age: 3600 }), 403);
    assert.equal(await deliver({ ...ending, type: "login" }), 204);
    assert.equal(await deliver("not an event"), 400);
    assert.equal(await lamps(), 1);

    assert.deepEqual([await deliver(ending), await deliver(ending)], [204, 204]);
    assert.equal(await lamps(), 2);
    await post(`${shop.url}/cart`, { add: "lamp" }, fromEdge("one"));
    assert.equal(await lamps(), 2, "a request that was under way at the end reserves nothing");
  });

  await t.test("bad input changes no session", async () => {
    const forms = [
      ["cart", { add: "yacht" }, 400],
      ["cart", {}, 422],
      ["cart?again", { add: "mug" }, 400],
      ["login", { user: " " }, 303],
      ["login", { user: "a\r\nb: c" }, 303],
      ["login", { user: "x".repeat(61) }, 303],
      ["revoke", { which: '"]}' }, 400],
      ["nowhere", {}, 404],
    ];
    for (const [path, form, status] of forms) {
      const response = await post(`${shop.url}/${path}`, form, { "edge-session-secret": stack.originSecret });
      assert.deepEqual([response.status, response.headers.get("edge-session-update")], [status, null], path);
    }
  });

  await t.test("attributes and cookies of the wrong shape count as none", async () => {
    for (const data of [{ visits: "many", cart: [7] }, { visits: 2 ** 32 - 1, cart: { 1: "yacht" } }]) {
      const response = await fetch(shop.url, { headers: { ...fromEdge("a", data), cookie: "shop_trace=%%%; =" } });
      assert.equal(response.status, 200);
    }
    assert.equal((await fetch(shop.url, { headers: { ...fromEdge("a"), "edge-session": "{" } })).status, 400);
    assert.equal(shop.log, "");
  });
});
