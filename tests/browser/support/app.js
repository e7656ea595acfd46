// An application behind the edge that does as it is told, and the operator who looks at its sessions.
import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import { button, newPage } from "./browser.js";
import { Stack } from "./stack.js";

/** Webhooks go to `/hook`, which refuses them until `hook.status` is changed. */
export async function startApp(t, { config = () => "", manifest, native, flags, more } = {}) {
  const hook = { status: 500 };
  const origin = http.createServer((request, response) => {
    const update = request.headers["x-update"];
    response.writeHead(request.url === "/hook" ? hook.status : 200, { "content-type": "text/html", ...(update && { "edge-session-update": update }) });
    response.end(`<!doctype html><title>App</title>${request.headers["edge-session-status"] ?? "live"}`);
  });
  await once(origin.listen(0, "127.0.0.1"), "listening");
  t.after(() => origin.close().closeAllConnections());
  const url = `http://127.0.0.1:${origin.address().port}`;
  const stack = await Stack.start((stop) => t.after(stop));
  const edge = await stack.addEdge({ origin: url, config: config(url), manifest, native, flags, more });

  return {
    stack,
    edge,
    hook,
    origin: url,
    consoleUrl: `${edge.url}/.edge-session/console`,

    /** Makes a session from an update, given as an object or as JSON, and gives its cookie. */
    async session(update, headers = {}) {
      const json = typeof update === "string" ? update : JSON.stringify(update);
      const response = await fetch(edge.url, { headers: { "x-update": Buffer.from(json).toString("latin1"), ...headers } });
      assert.equal(response.status, 200, await response.text());
      return response.headers.getSetCookie()[0].split(";")[0];
    },

    async isLive(cookie) {
      const response = await fetch(edge.url, { headers: { cookie } });
      return (await response.text()).endsWith("live");
    },

    async openConsole(options, token = stack.adminToken) {
      const page = await newPage(t, options);
      await page.goto(this.consoleUrl);
      await unlock(page, token);
      return page;
    },
  };
}

export async function unlock(page, token) {
  await page.getByLabel("Your token").fill(token);
  await button(page, "Unlock").click();
  await button(page, "Lock").waitFor();
  await settled(page);
}

export const settled = (page) => page.locator("[aria-busy=true]").first().waitFor({ state: "detached" });

/** Clicks, and waits for what that loads. */
export async function press(locator) {
  await locator.click();
  await settled(locator.page());
}

export const openTab = (page, name) => press(page.getByRole("tab", { name }));
export const column = (page, name) => page.getByRole("tabpanel").locator(`td[data-label="${name}"]`).allTextContents();
export const figure = (page, name) => page.locator(".tiles > div", { hasText: name }).locator(".figure").textContent();

export async function search(page, user) {
  await page.getByLabel("User name").fill(user);
  await press(button(page, "Search"));
}

export const login = (user, set = {}) => ({ login: { user, roles: ["ROLE_USER"] }, set });
