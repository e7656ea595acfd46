// The shop on a link with a round trip of 200 ms, where tabs race and answers get lost.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { PHONE, assertFits, button, newPage, screenshot } from "./support/browser.js";
import { allTheWayBack } from "./support/history.js";
import { slowLink } from "./support/link.js";
import { until } from "./support/process.js";
import { add, cart, header, left, logIn, sessionCookie, submit, user } from "./support/shopper.js";
import { Stack } from "./support/stack.js";

async function openShop(t, { secure = false, ...options } = {}) {
  const stack = await Stack.start((stop) => t.after(stop));
  const { shop, edge } = await stack.addShop();
  const link = await slowLink(t, edge, { secure });
  const page = await newPage(t, { ignoreHTTPSErrors: true, ...options });
  await page.goto(link.url);
  const anotherTab = async () => {
    const tab = await page.context().newPage();
    await tab.goto(link.url);
    return tab;
  };
  return { stack, shop, edge, link, page, anotherTab };
}

const heading = (page) => page.getByRole("heading", { level: 1 }).textContent();
const follow = (page, name) => Promise.all([page.waitForEvent("load"), page.getByRole("link", { name }).click()]);
/** Sends the login form at each of these times, without waiting for an answer. */
const clickLogIn = (page, times) => button(page, "Log in").evaluate((target, times) => times.forEach((at) => setTimeout(() => target.click(), at)), times);

for (const secure of [false, true]) {
  test(`over ${secure ? "HTTPS" : "HTTP"}`, async (t) => {
    const shot = (page, name) => screenshot(page, `race-${name}${secure ? "-https" : ""}`);

    await t.test("two tabs add at once 50 times, and nothing is lost", async (t) => {
      const { page, anotherTab } = await openShop(t, { secure });
      const tabs = [page, await anotherTab()];
      assert.equal((await sessionCookie(page)).secure, secure);
      for (let round = 0; round < 50; round++) {
        await Promise.all([add(tabs[0], "Notebook"), add(tabs[1], round < 10 ? "Mug" : "Notebook")]);
      }
      await page.reload();
      assert.deepEqual([await cart(page), await left(page, "mug"), await left(page, "notebook")], [["10 × Mug", "90 × Notebook"], 2, 30]);
      assert.equal(await page.locator("#visits").textContent(), "visit 103");
      await shot(page, "two-tabs");
      await Promise.all(tabs.map((tab) => submit(tab, "Remove one: Mug")));
      await page.reload();
      assert.deepEqual([(await cart(page))[0], await left(page, "mug")], ["8 × Mug", 4]);
    });

    await t.test("a double click logs in once, with the cart, and a logout leaves nothing of it", async (t) => {
      const { stack, edge, page } = await openShop(t, { secure });
      await add(page, "Plant");
      await page.getByLabel("Name").fill("alice");
      await clickLogIn(page, [0, 120]);
      await page.locator("#user").waitFor();
      assert.deepEqual([await user(page), await cart(page)], ["alice", ["1 × Plant"]]);
      const { live, events } = await stack.admin(edge, "stats");
      assert.deepEqual([live, events.login], [1, 2]);
      await shot(page, "double-click");

      await submit(page, "Log out");
      assert.doesNotMatch(await page.content(), /alice|× Plant|&#34;plant|"plant"}/);
      await shot(page, "logout");
      const before = await allTheWayBack(page);
      assert.equal(before.length, 3);
      assert.doesNotMatch(JSON.stringify(before), /alice/);
    });

    await t.test("after a lost login the site works again, and says what is gone", async (t) => {
      const { link, page } = await openShop(t, { secure });
      await add(page, "Plant");
      await page.getByLabel("Name").fill("alice");
      await Promise.all([link.lose("/login"), clickLogIn(page, [0])]);
      const lostAt = Date.now();
      if ((await page.goto(link.url)).status() === 409) await shot(page, "lost-login");
      await sleep(lostAt + 4000 - Date.now());
      assert.equal((await page.reload()).status(), 200);
      assert.match(await page.getByRole("alert").textContent(), /was cut off/);
      await shot(page, "lost-login-after");
      await logIn(page, "alice");
      assert.equal(await user(page), "alice");
    });

    await t.test("an add that loses to a login gets a page that leads back", async (t) => {
      const { shop, page, anotherTab } = await openShop(t, { secure, ...PHONE });
      const other = await anotherTab();
      // The add leaves with the old id, and arrives after the login.
      const cookie = `SESSION=${(await sessionCookie(page)).value}`;
      await other.route("**/cart", async (route) => {
        await logIn(page, "alice");
        const url = route.request().url().replace("shop.localhost", "127.0.0.1");
        await route.fulfill({ response: await route.fetch({ url, maxRedirects: 0, headers: { ...(await route.request().allHeaders()), cookie, "sec-fetch-site": "same-origin" } }) });
      }, { times: 1 });
      await add(other, "Lamp");
      assert.equal(await heading(other), "Your session has changed");
      assert.match(await other.locator("main").innerText(), /was not kept/);
      await assertFits(other);
      await shot(other, "add-beside-login");
      await follow(other, "Go back");
      await add(other, "Lamp");
      assert.deepEqual([await user(other), await cart(other), await left(other, "lamp"), shop.log], ["alice", ["1 × Lamp"], 2, ""]);
    });
  });
}

test("stock that is held for nobody returns within a minute, and outages get a page", async (t) => {
  const { stack, shop, edge, link, page, anotherTab } = await openShop(t);
  await add(page, "Mug");
  stack.redisCli("CONFIG", "SET", "maxmemory", "1");
  await add(page, "Lamp");
  assert.match(await page.locator("main").innerText(), /not available right now[^]*may or may not have been kept/);
  await screenshot(page, "race-redis-full");
  stack.redisCli("CONFIG", "SET", "maxmemory", "0");
  await follow(page, "Go back");
  assert.deepEqual([await cart(page), await left(page, "lamp")], [["1 × Mug"], 2]);

  const other = await anotherTab();
  await stack.admin(edge, `sessions/${(await header(page, "#current .received")).handle}`, { method: "DELETE" });
  await Promise.all([add(page, "Plant"), add(other, "Plant")]);
  const isTrue = async () => {
    await page.reload();
    return (await left(page, "lamp")) === 3 && (await left(page, "plant")) + parseInt((await cart(page))[0]) === 6;
  };
  await until("the stock to be true", isTrue, 60_000);

  await shop.stop();
  await page.goto(link.url);
  assert.equal(await heading(page), "The site is not available right now");
  await shop.start();
  await follow(page, "Try again");
  assert.equal(await heading(page), "Things for a desk");
});
