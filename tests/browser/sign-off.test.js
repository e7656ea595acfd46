// How rights end in examples/sign-on, and the ways on from each refusal, in a browser that has all its caches.
import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import { test } from "node:test";
import { PHONE, assertFits, button, newPage, screenshot } from "./support/browser.js";
import { allTheWayBack, back } from "./support/history.js";
import { until } from "./support/process.js";
import { ALICE, BOB, GUEST, OUTSIDER } from "./support/providers.js";
import { loggedIn, start, startShop } from "./support/sign-on.js";

/** What the three tools show to someone who is logged in. */
const PRIVATE = /Spring shows|Directory listing|Notes of/;

/** A tool with a logout of its own, which sends no cache headers. `/about` is open to all. */
async function startNotes(t) {
  const notes = http.createServer((request, response) => {
    if (request.method === "POST") return response.writeHead(303, { location: "/notes", "edge-session-update": '{"logout":true}' }).end();
    response.setHeader("content-type", "text/html");
    if (request.url === "/about") return response.end("<!doctype html><title>About</title>About us");
    const { user } = JSON.parse(request.headers["edge-session"]);
    // With no request for an icon, nothing but the edge keeps this page out of the back/forward cache.
    return response.end(`<!doctype html><title>Notes</title><link rel="icon" href="data:,">Notes of ${user}<form method="post"><button>Log out</button></form>`);
  });
  await once(notes.listen(0, "127.0.0.1"), "listening");
  t.after(() => notes.close().closeAllConnections());
  const origin = `origin = "http://127.0.0.1:${notes.address().port}"`;
  return `
    [[route]]
    prefix = "/notes"
    ${origin}
    login_provider = "company"
    [[route]]
    prefix = "/about"
    ${origin}
    require = "none"
    forward_cookie = false`;
}

const heading = (page, name) => page.getByRole("heading", { name }).waitFor();
const follow = (page, name) => page.getByRole("link", { name, exact: true }).click();
const text = (page) => page.locator("body").innerText();

test("rights end, and no page is a dead end", async (t) => {
  const { stack, provider, url, addEdge } = await start(t);
  const [shop, routes] = [await startShop(stack, "classpath"), await startNotes(t)];
  await addEdge(shop.url, (config) => config.replace('recheck_interval = "10s"', 'recheck_interval = "4s"') + routes);

  async function atWork(t) {
    const page = await loggedIn(t, provider, `${url}/cart`);
    for (const path of ["/cart", "/files/", "/notes/old", "/notes"]) {
      await page.goto(url + path);
      assert.match(await text(page), PRIVATE);
    }
    return page;
  }

  /** Keycloak sends Back on to the edge. oidc-provider answers it with a page of its own, which this leaves out. */
  async function assertBackLeadsOn(page) {
    const ours = (await allTheWayBack(page)).filter((seen) => seen.url.startsWith(url));
    for (const seen of ours) assert.match(seen.text, /Directory listing for \/images\//, seen.url);
    return ours.length;
  }

  await t.test("the back/forward cache is on", async (t) => {
    const page = await newPage(t);
    await page.goto(`${url}/about`);
    await page.goto(`${url}/.edge-session/logout`);
    assert.equal((await back(page)).wasRestored, true);
  });

  await t.test("a user who loses a group while working loses that tool alone, in Spring too", async (t) => {
    const page = await loggedIn(t, provider, `${url}/cart`, BOB);
    await page.locator("[name=item]").fill("tea");
    await button(page, "Add").click();
    await page.getByText(`Spring shows ${BOB}: tea`).waitFor();
    const springsRoles = () => page.goto(`${url}/roles`).then(() => text(page));
    assert.equal(await springsRoles(), `Spring Security gives ${BOB} the roles [ROLE_STAFF]`);

    await provider.setStaff(BOB, false);
    await until("the files to close", async () => (await page.goto(`${url}/files/`)).status() === 403, 60_000);
    assert.match(await text(page), /logged in as bob@example.com/);
    await screenshot(page, "sign-off-group-lost");
    assert.equal(await springsRoles(), `Spring Security gives ${BOB} the roles []`);
    await page.goto(`${url}/cart`);
    await page.getByText(`Spring shows ${BOB}: tea`).waitFor();

    await page.goto(`${url}/files/images/`);
    await provider.setStaff(BOB, true);
    await follow(page, "Check my access again");
    await heading(page, "Directory listing for /images/");
    assert.equal(await springsRoles(), `Spring Security gives ${BOB} the roles [ROLE_STAFF]`);
  });

  const logouts = {
    async edge(page) {
      await page.goto(`${url}/.edge-session/logout`);
      await screenshot(page, "sign-off-question");
      await button(page, "Log out").click();
      await provider.confirmLogout(page);
    },
    origin: (page) => button(page, "Log out").click(),
    async spring(page) {
      await page.goto(`${url}/logout`);
      await button(page, "Log Out").click();
    },
  };
  for (const [way, logOut] of Object.entries(logouts)) {
    await t.test(`after a logout by ${way}, the next person sees nothing and is asked who they are`, async (t) => {
      const page = await atWork(t);
      await logOut(page);
      await heading(page, "You are logged out");
      await screenshot(page, `sign-off-by-${way}`);

      const before = await allTheWayBack(page);
      assert.ok(before.length >= 3, JSON.stringify(before));
      for (const seen of before) assert.doesNotMatch(JSON.stringify([seen.text, seen.url.startsWith(url) && seen.fields]), /alice|Directory listing/, seen.url);

      const next = await page.context().newPage();
      await next.goto(`${url}/notes`);
      await heading(next, "You are logged out");
      await follow(next, "Log in");
      await provider.switchTo(next, BOB, () => screenshot(next, `sign-off-asked-after-${way}`));
      await next.getByText(`Notes of ${BOB}`).waitFor();
    });
  }

  await t.test("the logout that is still owed to the provider is one click away", async (t) => {
    const page = await atWork(t);
    await logouts.spring(page);
    await button(page, "Log out at company").click();
    await provider.confirmLogout(page);
    await page.getByText("Your logout was passed on").waitFor();
    // With none of the edge's cookies left, only the provider can ask.
    await page.context().clearCookies({ domain: "127.0.0.1" });
    await page.goto(`${url}/cart`);
    await provider.logins(page).waitFor();
  });

  await t.test("after a logout at the provider, a file does not come from the browser's cache", async (t) => {
    const [page, file] = [await loggedIn(t, provider, `${url}/files/`), `${url}/files/images/shop.png`];
    const load = (address) => fetch(address).then(async (response) => (await response.blob()) && response.status);
    assert.equal(await page.evaluate(load, file), 200);
    assert.ok((await page.goto(file)).headers()["last-modified"]);
    const [other, tab] = [await page.context().newPage(), await page.context().newPage()];
    await provider.logOut(other);
    assert.equal(await page.evaluate(load, file), 401);
    await tab.goto(file);
    await provider.logins(tab).waitFor();
  });

  for (const [name, title] of [[OUTSIDER, "You were not logged in"], [GUEST, "You don’t have access"]]) {
    await t.test(`${name} is refused by name, and gets in with another account`, async (t) => {
      const page = await loggedIn(t, provider, `${url}/files/images/`, name);
      await heading(page, title);
      assert.ok((await text(page)).includes(name));
      await page.setViewportSize(PHONE.viewport);
      await assertFits(page);
      await screenshot(page, `sign-off-refused-${name.split("@")[0]}`);
      await follow(page, "Use another account");
      await provider.switchTo(page, ALICE);
      await heading(page, "Directory listing for /images/");
      assert.ok((await assertBackLeadsOn(page)) > 0, "Back comes to the refusal's address");
    });
  }

  await t.test("Back after a login, and a bookmark of the provider's page, lead to the page that was asked for", async (t) => {
    const page = await newPage(t);
    const visited = [];
    page.on("request", (request) => visited.push(request.url()));
    await page.goto(`${url}/files/images/`);
    await provider.logIn(page, ALICE);
    await heading(page, "Directory listing for /images/");
    const [bookmark, callback] = ["code_challenge=", "/callback?"].map((part) => visited.find((address) => address.includes(part)));

    await assertBackLeadsOn(page);
    for (const address of [bookmark, callback]) {
      const tab = await page.context().newPage();
      await tab.goto(address);
      await heading(tab, "Directory listing for /images/");
    }
    const elsewhere = await loggedIn(t, provider, bookmark);
    await heading(elsewhere, "Directory listing for /images/");
  });

  assert.doesNotMatch(shop.log, /Exception/);
});
