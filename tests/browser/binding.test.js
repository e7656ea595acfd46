// Device-bound sessions in real Chromium: the owner works on, and a second browser with a copy of the cookies does not.
import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import { describe, test } from "node:test";
import { column, figure, login, press, startApp, unlock } from "./support/app.js";
import { button, newPage, screenshot } from "./support/browser.js";
import { REAL_TIME, newDevice, startFront, steal, tenMinutesPass } from "./support/devices.js";
import { freePort, until } from "./support/process.js";
import { ALICE } from "./support/providers.js";
import { add, cart, header, logIn, user } from "./support/shopper.js";
import { start, startShop } from "./support/sign-on.js";
import { Stack } from "./support/stack.js";

const BINDING = 'session.device_binding = true\nproxy.trusted_proxies = ["127.0.0.1/32"]\n';

/** Follows a link to that address on a page of another site. */
async function followLink(t, page, address) {
  const site = http.createServer((_, response) => response.setHeader("content-type", "text/html").end(`<a href="${address}">Go</a>`));
  await once(site.listen(0, "127.0.0.1"), "listening");
  t.after(() => site.close().closeAllConnections());
  await page.goto(`http://127.0.0.1:${site.address().port}`);
  await page.getByRole("link").click();
  await page.waitForURL(address);
}

describe("device binding", { concurrency: Boolean(REAL_TIME) }, () => {
  test("a shopper works through renewals while a thief is put out", async (t) => {
    const stack = await Stack.start((stop) => t.after(stop));
    const { edge } = await stack.addShop(BINDING);
    const port = await freePort();
    const [url, successes] = [`https://shop.localhost:${port}/`, await startFront(t, port, edge.port)];
    const [owner, thief] = [await newDevice(t), await newDevice(t)];
    await owner.goto(url);
    await logIn(owner, "olga");
    assert.equal(await user(owner), "olga");
    await until("the registration", () => successes("register"));
    const putCopyBack = await steal(owner, thief, url);
    await thief.goto(url);
    assert.equal(await user(thief), "olga");

    const product = (await owner.getByRole("button", { name: /^Add to cart/ }).first().getAttribute("aria-label")).split(": ")[1];
    const inTabs = async () => {
      const tabs = await Promise.all([1, 2, 3].map(() => owner.context().newPage()));
      const users = await Promise.all(tabs.map((tab) => tab.goto(url).then(() => user(tab))));
      assert.deepEqual(users, ["olga", "olga", "olga"]);
      await Promise.all(tabs.map((tab) => tab.close()));
      await owner.reload();
    };
    for (const use of [() => add(owner, product), inTabs, () => followLink(t, owner, url)]) {
      const renewals = successes("refresh");
      await putCopyBack();
      await tenMinutesPass(stack, owner, thief);
      await thief.goto(url);
      assert.equal(await user(thief), null);
      await use();
      assert.deepEqual([await user(owner), (await cart(owner)).length, successes("refresh")], ["olga", 1, renewals + 1]);
    }
    assert.equal((await header(owner, "#current .received")).bound, true);
    await screenshot(owner, "binding-shop-owner");
    await screenshot(thief, "binding-shop-thief");

    const operator = await newPage(t);
    await operator.goto(`${edge.url}/.edge-session/console`);
    await unlock(operator, stack.adminToken);
    assert.ok((await column(operator, "User")).includes("olga (bound)"));
    assert.ok(Number(await figure(operator, "Refused cookies")) >= 1);
    await screenshot(operator, "binding-console");
    await press(operator.locator("tr", { hasText: "olga" }).getByRole("button", { name: "Open session" }));
    assert.match(await operator.getByRole("dialog").innerText(), /Bound to a device\s+yes/);

    // To the edge, the thief's browser is the owner's after the loss of its key.
    await logIn(thief, "olga");
    await until("a second registration", () => successes("register") === 2);
  });

  test("a user of the sign-on example works through renewals while a thief is put out of Spring and the tool", async (t) => {
    const port = await freePort();
    const url = `https://app.localhost:${port}`;
    const { stack, provider, port: edgePort, addEdge } = await start(t, { publicUrl: url });
    const successes = await startFront(t, port, edgePort);
    const shop = await startShop(stack, "classpath");
    await addEdge(shop.url, (config) => `${BINDING}${config}require_bound = true\n`);
    const [owner, thief] = [await newDevice(t), await newDevice(t)];
    await owner.goto(`${url}/files/images/`);
    await provider.logIn(owner, ALICE);
    await owner.getByRole("link", { name: "shop.png" }).waitFor();
    const putCopyBack = await steal(owner, thief, url);
    await thief.goto(`${url}/cart`);
    await thief.getByText(`Spring shows ${ALICE}`).waitFor();

    await owner.goto(`${url}/cart`);
    for (const [round, item] of ["tea", "milk", "jam"].entries()) {
      await putCopyBack();
      await tenMinutesPass(stack, owner, thief);
      for (const path of ["/cart", "/files/images/"]) {
        await thief.goto(url + path);
        await provider.logins(thief).waitFor();
      }
      await owner.locator("[name=item]").fill(item);
      await button(owner, "Add").click();
      await owner.getByText(new RegExp(`Spring shows ${ALICE}: .*${item}`)).waitFor();
      assert.equal(successes("refresh"), round + 1);
    }
    await screenshot(owner, "binding-sign-on-owner");
    await screenshot(thief, "binding-sign-on-thief");
    assert.doesNotMatch(shop.log, /Exception/);

    const unbound = await newPage(t, { ignoreHTTPSErrors: true });
    await unbound.goto(`${url}/files/images/`);
    await provider.logIn(unbound, ALICE);
    await unbound.getByRole("heading", { name: "tied to your device" }).waitFor();
    await screenshot(unbound, "binding-required");
  });

  test("a binding outlasts an outage of Redis, a change of id and a clock that stood still, and renews for a socket", async (t) => {
    const config = () => `${BINDING}store.timeout = "2s"\nroute = [{prefix = "/guarded", require = "login"}]`;
    const { stack, edge } = await startApp(t, { config, native: true });
    const port = await freePort();
    const [url, successes] = [`https://app.localhost:${port}`, await startFront(t, port, edge.port)];
    const owner = await newDevice(t);
    const status = (path, headers) => owner.evaluate(async (given) => (await fetch(...given)).status, [path, { headers }]);
    await owner.goto(url);
    await status("/", { "x-update": JSON.stringify(login("olga")) });
    await until("the registration", () => successes("register"));

    await tenMinutesPass(stack, owner);
    stack.redisCli("SAVE");
    await stack.redis.stop();
    for (let tries = 0; tries < 8; tries++) assert.equal(await status("/guarded"), 503);
    await stack.redis.start();
    const seen = new Set();
    await until("the owner is back", async () => seen.add(await status("/guarded")).has(200));
    assert.ok(!seen.has(401));

    await status("/", { "x-update": '{"rotate":true}' });
    await steal(owner, owner, url);
    await tenMinutesPass(stack, owner);
    assert.equal(await status("/guarded"), 200);

    const renewals = successes("refresh");
    await tenMinutesPass(stack, owner);
    await owner.evaluate(() => new Promise((closed) => (new WebSocket("/guarded").onclose = closed)));
    assert.equal(successes("refresh"), renewals + 1);
  });
});
