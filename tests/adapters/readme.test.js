// The two apps in README.md, as a reader would copy them.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Server, freePort } from "../browser/support/process.js";
import { Stack } from "../browser/support/stack.js";
import { Visitor, blocksOf } from "./support/visitor.js";

const [plain, withAdapter] = blocksOf("README.md", "js");

async function start(t, source) {
  const stack = await Stack.start((stop) => t.after(stop));
  const [port, edgePort] = [await freePort(), await freePort()];
  const args = ["--eval", source.replace("8080", port).replace("3000", edgePort)];
  const app = await stack.run(new Server(port, process.execPath, args, { NODE_PATH: "tests/adapters/node_modules", ORIGIN_SECRET: stack.originSecret }));
  return new Visitor(await stack.addEdge({ origin: app.url, config: "store.timeout = 20", port: edgePort }));
}

test("the first example is right for any text", async (t) => {
  const visitor = await start(t, plain);
  assert.equal(await (await visitor.fetch("/")).text(), "Visit 1 by a stranger\n");
  for (const name of ["Müller", "你", "🦀", "a\x7f\x00\r\nb", `"\\`, "<script>alert(1)</script>"]) {
    assert.equal((await visitor.fetch(`/?${new URLSearchParams({ login: name })}`)).status, 200);
    const response = await visitor.fetch("/");
    assert.equal(response.headers.get("content-type"), "text/plain; charset=utf-8");
    assert.equal((await response.text()).replace(/^Visit \d+/, ""), ` by ${name}\n`);
  }
});

test("the example with an adapter keeps a cart past the header's size", async (t) => {
  const visitor = await start(t, withAdapter);
  const cart = [];
  for (const item of ["Müller", "你".repeat(600), "好".repeat(600), "🦀"]) {
    cart.push(item);
    assert.deepEqual(await (await visitor.fetch(`/add/${encodeURIComponent(item)}`, { method: "POST" })).json(), cart);
  }
});
