// examples/one-cart, as its README tells it.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ODD_NAME, button, newPage, screenshot } from "./support/browser.js";
import { ROOT, Server, freePort } from "./support/process.js";
import { sessions, startShop } from "./support/sign-on.js";
import { Stack } from "./support/stack.js";

const EXAMPLE = join(ROOT, "examples/one-cart");
const PATHS = { Spring: "/cart", Django: "/django/", Express: "/express/", Go: "/go/" };
const COMMANDS = {
  4001: [join(ROOT, "target/venv/adapters/bin/python"), [join(EXAMPLE, "django/shop.py")]],
  4002: [process.execPath, [join(EXAMPLE, "express/shop.js")]],
  4003: [join(ROOT, "target/adapters/one-cart"), []],
};

async function start(t) {
  const stack = await Stack.start((stop) => t.after(stop));
  const port = await freePort();
  let config = readFileSync(join(EXAMPLE, "edge-session.toml"), "utf8").replace("[store]", "[store]\ntimeout = 20");
  for (const [usualPort, command] of Object.entries(COMMANDS)) {
    const own = await freePort();
    await stack.run(new Server(own, ...command, { PORT: own, EDGE_URL: `http://127.0.0.1:${port}`, ORIGIN_SECRET: stack.originSecret, TMPDIR: stack.directory }));
    config = config.replace(`:${usualPort}`, `:${own}`);
  }
  const spring = await startShop(stack, "classpath");
  return { stack, spring, edge: await stack.addEdge({ origin: spring.url, config, port }) };
}

test("Spring, Django, Express and Go share one cart and one login", async (t) => {
  const { stack, spring, edge } = await start(t);
  const page = await newPage(t);
  let cart = [];
  const items = (app) => cart.join(", ") || (app === "Spring" ? "" : "nothing yet");
  const shows = (app, user) => page.getByText(`${app} shows ${user}: ${items(app)}`, { exact: true }).waitFor();
  const open = async (app, user) => {
    await page.goto(edge.url + PATHS[app]);
    await shows(app, user);
  };
  const add = async (app, user, item) => {
    await open(app, user);
    await page.locator("[name=item]").fill(item);
    await button(page, "Add").click();
    cart.push(item);
    await shows(app, user);
  };
  const logIn = async (label) => {
    await page.locator("[name=username]").fill("alice");
    await page.locator("[name=password]").fill("s3cret");
    await button(page, label).click();
  };
  const logOut = async (app) => {
    await open(app, "alice");
    await button(page, "Log out").click();
    cart = [];
    await shows(app, "a stranger");
    for (const other of ["Django", "Express", "Go"]) await open(other, "a stranger");
    await page.goto(edge.url + PATHS.Spring);
    await button(page, "Sign in").waitFor();
    assert.deepEqual(await sessions(stack, edge), []);
  };

  await open("Go", "a stranger");
  await page.waitForLoadState("networkidle");
  assert.deepEqual(await page.context().cookies(), [], "nothing that the page loads has Spring start a session of its own");
  await add("Go", "a stranger", "Müsli");
  await add("Express", "a stranger", "绿茶");
  await add("Django", "a stranger", ODD_NAME);
  await page.getByRole("link", { name: "Log in" }).click();
  await logIn("Log in");
  await shows("Django", "alice");
  await add("Spring", "alice", "jam");
  await open("Express", "alice");
  await screenshot(page, "one-cart");
  assert.deepEqual((await sessions(stack, edge)).map(({ user }) => user), ["alice"]);
  await logOut("Express");

  await logIn("Sign in");
  await shows("Spring", "alice");
  // From here on the cart is too large for the request's header.
  await add("Spring", "alice", "茶".repeat(1200));
  for (const app of ["Django", "Express", "Go"]) await add(app, "alice", `from ${app}`);
  await open("Spring", "alice");
  await button(page, "Check out").click();
  await page.getByText(`Spring sold alice: ${cart.join(", ")}`).waitFor();
  cart = [];
  await logOut("Django");
  assert.doesNotMatch(spring.log, /Exception/);
});
