// The shop, as people use it.
import assert from "node:assert/strict";
import { test } from "node:test";
import { ODD_NAME, PHONE, assertFits, button, isDark, newPage, screenshot } from "./support/browser.js";
import { until } from "./support/process.js";
import { add, cart, header, left, logIn, sessionCookie, submit, user } from "./support/shopper.js";
import { Stack } from "./support/stack.js";

async function openShop(t, options) {
  const stack = await Stack.start((stop) => t.after(stop));
  const { shop, edge } = await stack.addShop();
  const visit = async (options) => {
    const page = await newPage(t, options);
    await page.goto(edge.url);
    return page;
  };
  return { stack, shop, edge, visit, page: await visit(options) };
}

const untilLeft = (page, id, count) => until(`${count} of ${id} in stock`, async () => (await page.reload(), (await left(page, id)) === count));

test("the cart and the login outlive a restart of the shop and the edge, until logout", async (t) => {
  const { stack, shop, edge, page } = await openShop(t);
  for (const product of ["Mug", "Mug", "Plant", "Lamp"]) await add(page, product);
  await submit(page, "Remove one: Lamp");
  const anonymous = await sessionCookie(page);
  await logIn(page, "alice");
  assert.notEqual((await sessionCookie(page)).value, anonymous.value);
  await screenshot(page, "shop");

  await shop.restart();
  await edge.restart();
  await stack.admin(edge, "ready");
  await page.reload();
  assert.match(await page.locator("#current .process").textContent(), new RegExp(`process ${shop.child.pid} `));
  assert.equal(await user(page), "alice");
  assert.deepEqual(await cart(page), ["2 × Mug", "1 × Plant"]);
  assert.equal(await page.locator(".total b").textContent(), "€50");
  assert.equal(await page.locator("#visits").textContent(), "visit 8");
  assert.equal(await left(page, "mug"), 10);

  await submit(page, "Log out");
  assert.equal(await user(page), null);
  assert.deepEqual(await cart(page), []);
  assert.equal(await page.locator("#visits").textContent(), "visit 1");
  await untilLeft(page, "mug", 12);
});

test("the panel shows the real headers, also those before a redirect", async (t) => {
  const { stack, edge, page } = await openShop(t);
  assert.equal(await page.locator("#current .received").textContent(), "Edge-Session-Status: none");
  assert.deepEqual(await header(page, "#current .sent"), { increment: { visits: 1 } });

  await add(page, "Mug");
  assert.equal(await page.locator("#previous h3").textContent(), "POST /cart");
  assert.deepEqual((await header(page, "#previous .received")).data, { visits: 1 });
  assert.deepEqual(await header(page, "#previous .sent"), { merge: { cart: { 1: "mug" } } });
  const { handle, data } = await header(page, "#current .received");
  assert.deepEqual(data, { visits: 1, cart: { 1: "mug" } });
  assert.deepEqual((await stack.admin(edge, `sessions/${handle}`)).data, { visits: 2, cart: { 1: "mug" } });

  await page.reload();
  assert.equal(await page.locator("#previous").count(), 0);
});

test("only a remembered login has a cookie that outlives the browser", async (t) => {
  const { page } = await openShop(t);
  await logIn(page, "alice");
  assert.equal((await sessionCookie(page)).expires, -1);
  await submit(page, "Log out");
  await logIn(page, "alice", { remember: true });
  assert.ok((await sessionCookie(page)).expires > Date.now() / 1000 + 29 * 86400);
});

test("two edges over two shops serve one user in turn", async (t) => {
  const { stack, shop, edge, page } = await openShop(t);
  const pairs = [{ shop, edge }, await stack.addShop()];
  await logIn(page, "alice");
  for (let turn = 1; turn <= 4; turn++) {
    // A browser sends a host's cookies to all of its ports.
    const { shop, edge } = pairs[turn % 2];
    await page.goto(edge.url);
    await add(page, "Notebook");
    assert.equal(await page.locator("#current .process").textContent(), `Served by process ${shop.child.pid} on port ${shop.port}`);
    assert.equal(await user(page), "alice");
    assert.deepEqual(await cart(page), [`${turn} × Notebook`]);
    assert.equal(await left(page, "notebook"), 120 - turn);
  }
});

test("the devices page lists a user's sessions and ends one, or all the others", async (t) => {
  const { page, visit } = await openShop(t, { userAgent: "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0" });
  const [phone, tablet, stranger] = [await visit({ userAgent: "Mozilla/5.0 (iPhone; like Mac OS X) Version/18.0 Safari/604.1" }), await visit({ userAgent: "<b>Tablet</b>" }), await visit()];
  for (const device of [page, phone, tablet]) await logIn(device, ODD_NAME);
  await logIn(stranger, "bob");
  const users = () => Promise.all([page, phone, tablet, stranger].map(async (device) => (await device.reload(), user(device))));
  const device = (name) => page.locator(".devices li", { hasText: name });

  await page.getByRole("link", { name: "Your devices" }).click();
  await device("Linux").getByText("This device").waitFor();
  assert.deepEqual(await page.locator(".devices h2").allTextContents(), ["Unknown browser", "Safari on iPhone", "Firefox on Linux"]);
  assert.match(await device("Unknown").innerText(), /Address\s+127\.0\.0\.1\s+Logged in\s.+ ago\s+Last seen\s.+ ago\s+Expires\s+in \d+ min/);
  await screenshot(page, "shop-devices");

  await Promise.all([page.waitForEvent("load"), button(device("Phone"), "End session").click()]);
  assert.deepEqual(await users(), [ODD_NAME, null, ODD_NAME, "bob"]);
  await submit(page, "End all other sessions");
  assert.deepEqual(await page.locator(".devices h2").allTextContents(), ["Firefox on Linux"]);
  assert.deepEqual(await users(), [ODD_NAME, null, null, "bob"]);
});

test("a cart holds its stock until its session expires", async (t) => {
  const { page, visit } = await openShop(t);
  const rival = await visit();
  for (let count = 0; count < 3; count++) await add(page, "Lamp");
  await add(rival, "Lamp");
  assert.equal(await rival.getByRole("alert").textContent(), "Lamp is out of stock.");
  assert.deepEqual(await cart(rival), []);
  assert.ok(await button(rival, "Add to cart: Lamp").isDisabled());

  await button(page, "Time out in 5 seconds").click();
  assert.match(await page.locator("#outcome").innerText(), /gave the reason idle\. Back on the shelf: 3 × Lamp\./);
  assert.equal(await left(page, "lamp"), 3);
  await screenshot(page, "shop-expired");
  await rival.reload();
  await add(rival, "Lamp");
  assert.deepEqual(await cart(rival), ["1 × Lamp"]);
});

test("a page that outlived its session can still fill a cart", async (t) => {
  const { stack, edge, page } = await openShop(t);
  await add(page, "Plant");
  await stack.admin(edge, `sessions/${(await header(page, "#current .received")).handle}`, { method: "DELETE" });
  await add(page, "Mug");
  assert.deepEqual(await cart(page), ["1 × Mug"]);
  assert.equal(await left(page, "mug"), 11);
});

test("it says why a cart or a login is gone", async (t) => {
  const { stack, edge, page } = await openShop(t);
  const notice = () => page.getByRole("alert").textContent();
  const stale = await page.context().newPage();
  await stale.goto(edge.url);
  await add(page, "Mug");
  await logIn(page, "alice");
  await logIn(stale, "bob");
  assert.match(await stale.getByRole("alert").textContent(), /under another name/);
  assert.doesNotMatch(await stale.content(), /alice/);

  await page.reload();
  await add(page, "Lamp");
  const rival = await newPage(t);
  await rival.goto(edge.url);
  await stack.admin(edge, "users/bob/sessions", { method: "DELETE" });
  await untilLeft(rival, "lamp", 3);
  await page.reload();
  assert.match(await notice(), /ended from another device/);

  await add(page, "Lamp");
  await submit(page, "Time out in 5 seconds");
  await page.goto("about:blank");
  await untilLeft(rival, "lamp", 3);
  await page.goto(edge.url);
  assert.match(await notice(), /timed out/);
  await screenshot(page, "shop-timed-out");
  await page.reload();
  assert.equal(await page.getByRole("alert").count(), 0);
});

test("coming back calls off the countdown, and odd addresses get honest pages", async (t) => {
  const { stack, edge, page } = await openShop(t);
  await page.request.post(`${edge.url}/expire`, { maxRedirects: 0 });
  await logIn(page, "alice");
  const limit = async () => (await stack.admin(edge, "users/alice/sessions")).sessions[0].timeout;
  assert.equal(await limit(), 1800);
  await page.request.post(`${edge.url}/expire`, { maxRedirects: 0 });
  await page.reload();
  assert.equal(await limit(), 1800);

  for (const [path, status] of [["watch/nonsense", 404], ["cart", 405]]) {
    assert.equal((await page.goto(`${edge.url}/${path}`)).status(), status);
    assert.ok(await page.getByRole("link", { name: "Back to the shop" }).isVisible());
  }
  await screenshot(page, "shop-no-page");
});

test("the shop fits a phone, in light and dark", async (t) => {
  const { edge, page } = await openShop(t, PHONE);
  await add(page, "Mug");
  await assertFits(page);
  await logIn(page, "W".repeat(60));
  for (const colorScheme of ["light", "dark"]) {
    await page.emulateMedia({ colorScheme });
    for (const path of ["devices", ""]) {
      await page.goto(`${edge.url}/${path}`);
      await assertFits(page);
      assert.equal(await isDark(page), colorScheme === "dark");
      await screenshot(page, `shop-phone-${path || "home"}-${colorScheme}`);
    }
  }
});
