// The console's features, through the built components.
import assert from "node:assert/strict";
import { test } from "node:test";
import { column, figure, login, openTab, press, search, settled, startApp, unlock } from "./support/app.js";
import { ODD_NAME, PHONE, assertFits, button, isDark, newPage, screenshot } from "./support/browser.js";
import { until } from "./support/process.js";

const refusedWebhooks = (origin) => `[events]\nwebhook = "${origin}/hook"\nwebhook_retries = []`;
const untilStats = (app, condition) => until("the counts", async () => condition(await app.stack.admin(app.edge, "stats")));
const openFirstSession = (page) => press(page.getByRole("button", { name: "Open session" }).first());

test("only the right token unlocks it, and Lock forgets all", async (t) => {
  const app = await startApp(t);
  await app.session(login("alice"));
  const page = await newPage(t);
  await page.goto(app.consoleUrl);
  await page.getByLabel("Your token").fill("not the token 🦀");
  await button(page, "Unlock").click();
  await page.getByText("The edge refused this token.").waitFor();
  assert.ok(await page.getByRole("tablist").isHidden());
  await screenshot(page, "console-locked");

  await unlock(page, app.stack.adminToken);
  assert.deepEqual(await column(page, "User"), ["alice"]);
  await Promise.all([page.waitForEvent("load"), button(page, "Lock").click()]);
  assert.equal(await page.getByLabel("Your token").inputValue(), "");
  assert.ok(!(await page.content()).includes("alice"));
});

test("an empty store says so in every list", async (t) => {
  const page = await (await startApp(t)).openConsole();
  assert.equal(await figure(page, "Live sessions"), "0");
  assert.ok(await page.getByText("No logins or endings in this time.").isVisible());
  for (const [tab, words] of [["Events", /No events yet/], ["Webhooks", /No delivery/], ["Sessions", /no live session/]]) {
    await openTab(page, tab);
    assert.match(await page.getByRole("tabpanel").innerText(), words);
  }
});

test("sessions and events come in pages, with none lost or repeated", async (t) => {
  const app = await startApp(t);
  const users = Array.from({ length: 45 }, (_, number) => `user${number}`);
  for (const user of users) await app.session(login(user));
  const page = await app.openConsole();
  assert.equal(await figure(page, "Live sessions"), "45");

  async function pages() {
    const all = [await column(page, "User")];
    while (await button(page, "Older").isEnabled()) {
      await press(button(page, "Older"));
      all.push(await column(page, "User"));
    }
    return all;
  }
  const sessions = await pages();
  assert.deepEqual(sessions.map((rows) => rows.length), [20, 20, 5]);
  assert.deepEqual(sessions.flat().sort(), users.toSorted());
  await press(button(page, "Newer"));
  assert.deepEqual(await column(page, "User"), sessions[1]);

  await openTab(page, "Events");
  assert.deepEqual((await pages()).flat(), users.toReversed().flatMap((user) => [user, user]));
});

test("the counts, the plot and the events follow logins and endings", async (t) => {
  const app = await startApp(t);
  const page = await app.openConsole();
  await app.session(login("alice"));
  await app.session({ logout: true }, { cookie: await app.session(login("bob", { cart: [7] })) });
  await app.session({ ...login("carol"), timeout: 1 });
  await untilStats(app, ({ events }) => events.expired === 1);
  await press(button(page, "Refresh"));

  assert.deepEqual([await figure(page, "Live sessions"), await figure(page, "Logins")], ["1", "3"]);
  assert.equal(await page.getByRole("img").getAttribute("aria-label"), "Logins: 3, Deleted: 1, Expired: 1");
  const heights = await page.evaluate(() =>
    ["login", "deleted", "expired"].map((kind) =>
      [...document.querySelectorAll(`rect[data-kind=${kind}]`)].reduce((sum, bar) => sum + bar.getBoundingClientRect().height, 0),
    ),
  );
  assert.deepEqual(heights.map((height) => Math.round(height / heights[1])), [3, 1, 1]);

  await openTab(page, "Events");
  assert.deepEqual((await column(page, "Event")).slice(0, 4), ["expired idle", "login", "created", "deleted logout"]);
  const logout = page.getByRole("row", { name: "logout" });
  await logout.getByText("1 attribute").click();
  assert.deepEqual(JSON.parse(await logout.locator("pre").innerText()), [7]);
  await screenshot(page, "console-events");
});

test("the plot's range decides which minutes count", async (t) => {
  const app = await startApp(t);
  // The edge has no way to log in in the past, so this writes the counter that it would have written.
  const at = Date.now() - 3 * 3600_000;
  app.stack.redisCli("HSET", `spring:session:{edge}:activity:${Math.floor(at / 86400_000)}`, `${Math.floor(at / 60_000)}:login`, "1234");
  await app.session(login("alice"));
  const page = await app.openConsole();
  for (const [range, logins] of [["Last hour", 1], ["Last 6 hours", 1235], ["Last 24 hours", 1235]]) {
    await page.getByLabel("Time range").selectOption(range);
    assert.equal(await page.getByRole("img").getAttribute("aria-label"), `Logins: ${logins}, Deleted: 0, Expired: 0`);
  }
  assert.deepEqual(await page.locator(".y-axis span").allTextContents(), ["1,400", "700", "0"]);
});

test("a session shows its attributes, and is revoked only after a confirmation", async (t) => {
  const app = await startApp(t);
  const other = await app.session(login("bob"));
  const update = '{"login":{"user":"alice","roles":["ROLE_ADMIN"]},"set":{"cart":{"mug":2},"order":9007199254740993}}';
  const cookie = await app.session(update, { "user-agent": "Tablet" });
  const page = await app.openConsole();
  await openFirstSession(page);
  const text = await page.getByRole("dialog").innerText();
  for (const fact of [/User\s+alice/, /Roles\s+ROLE_ADMIN/, /Address\s+127\.0\.0\.1/, /User agent\s+Tablet/, /cart\s+{\s+"mug": 2\s+}/, /order\s+9007199254740993/]) {
    assert.match(text, fact);
  }
  await screenshot(page, "console-session");

  await button(page, "Revoke session").click();
  await button(page, "Cancel").click();
  assert.ok(await app.isLive(cookie));
  await button(page, "Revoke session").click();
  await button(page, "Revoke").click();
  await page.getByText("Revoked session").waitFor();
  await settled(page);
  assert.deepEqual([await app.isLive(cookie), await app.isLive(other)], [false, true]);
  assert.deepEqual(await column(page, "User"), ["bob"]);
  assert.equal(await figure(page, "Live sessions"), "1");
});

test("a session that ended meanwhile is reported, on revoking and on opening", async (t) => {
  const app = await startApp(t);
  const cookie = await app.session(login("alice"));
  const page = await app.openConsole();
  await openFirstSession(page);
  await app.session({ logout: true }, { cookie });
  await button(page, "Revoke session").click();
  await button(page, "Revoke").click();
  await page.getByRole("alertdialog").getByText("no live session has this handle").waitFor();
  await button(page, "Cancel").click();
  await button(page, "Close").click();
  await openFirstSession(page);
  assert.match(await page.getByRole("dialog").innerText(), /no live session has this handle/);
});

test("a search finds exactly one user, whose odd name stays text, and logs them out everywhere", async (t) => {
  const app = await startApp(t, { config: refusedWebhooks });
  const odd = () => app.session(login(ODD_NAME, { [ODD_NAME]: ODD_NAME }), { "user-agent": "<img src=x>" });
  const cookies = [await odd(), await odd(), await app.session(login("*")), await app.session(login("alice"))];
  await untilStats(app, (stats) => stats.webhooks_failed === 8);
  const page = await app.openConsole();
  const assertNoMarkup = async () => assert.equal(await page.locator("img").count(), 0);

  for (const [name, found] of [["*", ["*"]], ["ali", []], [ODD_NAME, [ODD_NAME, ODD_NAME]]]) {
    await search(page, name);
    assert.deepEqual(await column(page, "User"), found);
  }
  await openFirstSession(page);
  const attribute = page.getByRole("dialog").locator("h3 + dl");
  assert.deepEqual(await attribute.locator("dt, pre").allTextContents(), [ODD_NAME, JSON.stringify(ODD_NAME)]);
  await assertNoMarkup();
  await button(page, "Close").click();

  await page.getByLabel("User name").fill("alice");
  await button(page, "Log out everywhere").click();
  assert.equal(await page.getByRole("alertdialog").locator("bdi").textContent(), ODD_NAME, "the user shown, not the one half typed");
  await button(page, "Log out").click();
  await page.getByText(`Revoked 2 sessions of ${ODD_NAME}.`).waitFor();
  assert.deepEqual(await Promise.all(cookies.map(app.isLive)), [false, false, true, true]);

  await search(page, "..");
  assert.match(await page.getByRole("tabpanel").innerText(), /can't put this name in a URL/);
  await press(button(page, "Show all"));
  assert.deepEqual(await column(page, "User"), ["alice", "*"]);
  for (const tab of ["Events", "Webhooks"]) {
    await openTab(page, tab);
    assert.ok((await column(page, "User")).includes(ODD_NAME));
    await assertNoMarkup();
  }
});

test("a webhook that was given up on is listed with its cause", async (t) => {
  const app = await startApp(t, { config: refusedWebhooks });
  await app.session({ set: { cart: [7] } });
  await untilStats(app, (stats) => stats.webhooks_failed === 1);
  const page = await app.openConsole();
  assert.equal(await figure(page, "Failing webhooks"), "1");
  await openTab(page, "Webhooks");
  assert.deepEqual(await column(page, "Cause"), ["the receiver answered 500, after 1 attempt"]);
  assert.deepEqual([await column(page, "Event"), await column(page, "User")], [["created"], ["anonymous"]]);
});

test("the doctor puts a wrong namespace first, with TOML that can be pasted", async (t) => {
  const app = await startApp(t);
  const config = '[store]\nnamespace = "other"\nlayout = "plain"\nencoding = "json"\n';
  const fields = { creationTime: `${Date.now()}`, lastAccessedTime: `${Date.now()}`, maxInactiveInterval: "1800", "sessionAttr:a": "[1]" };
  app.stack.redisCli("HSET", "other:sessions:from-spring", ...Object.entries(fields).flat());
  const page = await app.openConsole();
  await openTab(page, "Doctor");
  assert.match(await page.getByRole("tabpanel").getByRole("heading").textContent(), /^1 error and/);
  assert.match(await page.locator(".findings li").first().innerText(), /^error\s+sessions .*namespace other/);
  await button(page, "Copy TOML").click();
  await page.getByText("Copied.").waitFor();
  await screenshot(page, "console-doctor");

  await page.goto(app.edge.url);
  await page.setContent("<textarea></textarea>");
  await page.locator("textarea").press("ControlOrMeta+v");
  assert.equal((await page.locator("textarea").inputValue()).trim(), config.trim());
});

test("it says when it is loading, when Redis is down and when the edge is, and recovers", async (t) => {
  const app = await startApp(t, { manifest: "deploy/hosted.toml" });
  await app.stack.redis.stop();
  const page = await app.openConsole();
  const panel = page.getByRole("tabpanel");
  assert.match(await panel.getByRole("alert").textContent(), /The session store failed/);
  await screenshot(page, "console-error");
  await openTab(page, "Doctor");
  assert.match(await page.locator(".findings li").first().innerText(), /^error\s+redis/);

  await app.stack.redis.start();
  await app.session(login("alice"));
  app.edge.child.kill("SIGSTOP");
  try {
    await page.getByRole("tab", { name: "Events" }).click();
    assert.equal(await panel.innerText(), "Loading…");
  } finally {
    app.edge.child.kill("SIGCONT");
  }
  await settled(page);
  assert.deepEqual(await column(page, "User"), ["alice", "alice"]);

  await app.edge.stop();
  await openTab(page, "Sessions");
  assert.equal(await panel.getByRole("alert").textContent(), "The edge did not answer.");
  await app.edge.start();
  await press(button(panel, "Try again"));
  assert.deepEqual(await column(page, "User"), ["alice"]);
});

test("the keyboard alone reaches every feature", async (t) => {
  const app = await startApp(t);
  const cookies = [];
  for (let count = 0; count < 22; count++) cookies.push(await app.session(login("alice", { count })));
  const page = await newPage(t);
  await page.goto(app.consoleUrl);
  const hasFocus = (locator) => locator.evaluate((target) => target === document.activeElement);
  async function key(name) {
    await page.keyboard.press(name);
    await settled(page);
  }
  async function tabTo(locator, direction = "Tab") {
    for (let presses = 0; !(await hasFocus(locator)); presses++) {
      assert.ok(presses < 60, `${direction} reaches ${locator}`);
      await page.keyboard.press(direction);
    }
  }
  async function activate(locator, direction) {
    await tabTo(locator, direction);
    await key("Enter");
  }

  await page.keyboard.type(`${app.stack.adminToken}\n`);
  await page.getByRole("table").waitFor();
  await settled(page);
  await tabTo(page.getByLabel("Time range"), "Shift+Tab");
  await page.keyboard.type("Last 6");
  await page.getByText("6 min a bar").waitFor();

  await key("Tab");
  for (const [name, tab] of [["End", "Doctor"], ["ArrowLeft", "Webhooks"], ["Home", "Sessions"], ["ArrowRight", "Events"]]) {
    await key(name);
    assert.ok(await page.getByRole("tabpanel", { name: tab }).isVisible(), name);
  }
  await activate(page.locator("#events summary").first());
  assert.equal(await page.locator("#events pre").first().innerText(), "21");
  await tabTo(page.getByRole("tab", { name: "Events" }), "Shift+Tab");
  await key("ArrowLeft");

  await activate(button(page, "Older"));
  assert.equal((await column(page, "User")).length, 2);
  const oldest = page.getByRole("button", { name: "Open session" }).last();
  await activate(oldest, "Shift+Tab");
  await key("Escape");
  assert.ok(await hasFocus(oldest), "closing the dialog gives the focus back");
  await key("Enter");
  await activate(button(page, "Revoke session"));
  assert.ok(await hasFocus(button(page, "Cancel")), "a second Enter does no harm");
  await activate(button(page, "Revoke"));
  await page.getByText("Revoked session").waitFor();
  await settled(page);
  assert.equal(await app.isLive(cookies[0]), false);
  assert.equal(await page.locator("#sessions:focus-within").count(), 1, "the focus stays in the list");

  await tabTo(page.getByLabel("User name"), "Shift+Tab");
  await page.keyboard.type("alice\n");
  await activate(button(page, "Log out everywhere"));
  await activate(button(page, "Log out"));
  await page.getByText("Revoked 21 sessions of alice.").waitFor();
  await tabTo(button(page, "Lock"), "Shift+Tab");
  await page.keyboard.press("Enter");
  await page.getByLabel("Your token").waitFor();
});

test("every view fits a phone, in light and dark", async (t) => {
  const app = await startApp(t, { config: refusedWebhooks });
  const long = "W".repeat(120);
  await app.session(login("alice"));
  await app.session(login(long, { [long]: [long] }), { "user-agent": long });
  await untilStats(app, (stats) => stats.webhooks_failed === 4);
  for (const colorScheme of ["light", "dark"]) {
    const page = await app.openConsole({ ...PHONE, colorScheme });
    assert.equal(await isDark(page), colorScheme === "dark");
    async function check(view) {
      await assertFits(page);
      await screenshot(page, `console-phone-${view}-${colorScheme}`);
    }
    for (const tab of ["Events", "Webhooks", "Doctor", "Sessions"]) {
      await openTab(page, tab);
      for (const summary of await page.getByRole("tabpanel").locator("summary").all()) await summary.click();
      await check(tab.split(" ")[0].toLowerCase());
    }
    await search(page, long);
    await button(page, "Log out everywhere").click();
    await check("confirm");
    await button(page, "Cancel").click();
    await openFirstSession(page);
    await check("session");
  }
});
