// The console in a team's hands: who may do what, what the log tells afterwards, and nothing green that is not done.
import assert from "node:assert/strict";
import { test } from "node:test";
import { column, figure, login, openTab, press, search, startApp } from "./support/app.js";
import { button, screenshot } from "./support/browser.js";
import { until } from "./support/process.js";

const TOKENS = { grafana: "a-token-that-sees-counts", rita: "a-token-that-only-reads", ada: "a-token-that-may-do-all" };
const more = { OPERATOR_TOKENS: `grafana metrics ${TOKENS.grafana}\nrita read ${TOKENS.rita}\nada admin ${TOKENS.ada}` };
const PLAIN = '[store]\nlayout = "plain"\nencoding = "json"\ntimeout = "20s"\n';

const audited = (app) => app.edge.log.split("\n").filter((line) => line.includes('"level":"audit"') && line.endsWith("}")).map((line) => JSON.parse(line));
const buttons = (page) => page.locator("button.danger, #retry").allTextContents();

/** Logins as Spring's plain repository writes them, of the users `prefix` and a number. */
function springLogins(app, count, prefix, namespace = "spring:session") {
  const script = `for i = 1, ARGV[1] + 0 do redis.call('HSET', ARGV[4] .. ':sessions:' .. ARGV[3] .. i, 'creationTime', ARGV[2],
    'lastAccessedTime', ARGV[2], 'maxInactiveInterval', '1800',
    'sessionAttr:org.springframework.session.FindByIndexNameSessionRepository.PRINCIPAL_NAME_INDEX_NAME', '"' .. ARGV[3] .. i .. '"') end`;
  app.stack.redisCli("EVAL", script, "0", `${count}`, `${Date.now()}`, prefix, namespace);
}

test("each operator is offered what their token may do, and the log tells who logged whom out", async (t) => {
  const app = await startApp(t, { more });
  const cookies = [await app.session(login("bob", { cart: [7] })), await app.session(login("bob "))];

  const counts = await app.openConsole({}, TOKENS.grafana);
  assert.deepEqual([await counts.locator("#operator").innerText(), await figure(counts, "Live sessions")], ["grafana metrics", "2"]);
  assert.ok(!(await counts.locator("main").innerText()).includes("bob") && !(await counts.getByRole("tab").count()));
  await screenshot(counts, "console-metrics");

  const rita = await app.openConsole({}, TOKENS.rita);
  assert.equal(await rita.locator("#operator").innerText(), "rita read");
  await search(rita, "bob");
  await press(rita.getByRole("button", { name: "Open session" }));
  assert.match(await rita.getByRole("dialog").innerText(), /cart/);
  assert.deepEqual(await buttons(rita), [""], "only the closed dialog's own button");
  await screenshot(rita, "console-read");
  await button(rita, "Close").click();

  const ada = await app.openConsole({}, TOKENS.ada);
  await search(ada, "bob ");
  assert.deepEqual(await column(ada, "User"), ["“bob ”"]);
  await button(ada, "Log out everywhere").click();
  await button(ada, "Log out").click();
  await ada.locator(".success").getByText("Revoked 1 session of “bob ”.").waitFor();
  assert.deepEqual(await Promise.all(cookies.map(app.isLive)), [true, false]);
  await screenshot(ada, "console-admin");

  await until("the lines", () => audited(app).length === 2);
  const told = audited(app).map(({ operator, type, user, result }) => [operator, type, user, result]);
  assert.deepEqual(told, [["rita", "read-session", "bob", "done"], ["ada", "log-out-user", "bob ", "done"]]);

  // The focus is back in Rita's list, which must go on following.
  await app.session(login("bob"));
  await until("the refresh", async () => (await column(rita, "User")).length === 2);
  assert.match(await rita.evaluate(() => document.activeElement.ariaLabel), /^Open session/);
  await openTab(rita, "Events");
  assert.ok((await column(rita, "Event")).includes("deleted revoked by ada"));
  await rita.getByText("1 attribute").first().click();
  await rita.getByText("Paused while you read").waitFor();
});

test("a logout of 20,000 shows its progress and its end, also where no sweep runs", async (t) => {
  const app = await startApp(t, { more, config: () => PLAIN, native: true, flags: ["--no-reaper"] });
  springLogins(app, 20_000, "user");
  const [ada, rita] = [await app.openConsole({}, TOKENS.ada), await app.openConsole({}, TOKENS.rita)];
  await button(ada, "Log everyone out").click();
  await ada.getByLabel("to go on").fill("everyone");
  // However fast the machine is, the call's time is over before its work.
  await ada.route("**/revoke-all", async (route) => {
    const answer = route.continue();
    await until("the first endings", () => app.stack.redisCli("HGET", "spring:session:{edge}:stats", "deleted").trim());
    app.stack.redisCli("CLIENT", "PAUSE", "3000");
    await answer;
  });
  await ada.keyboard.press("Enter");

  const running = /ada is logging out all users: [\d,]+ sessions revoked so far/;
  await ada.locator("#logouts .warning").getByText(running).waitFor();
  assert.equal(await ada.locator(".success").count(), 0);
  await rita.locator("#logouts").getByText(running).waitFor();
  await ada.getByText("this page carries the logout on").waitFor();
  await screenshot(ada, "console-logout-running");
  for (const page of [ada, rita]) {
    await page.locator("#logouts .success").getByText("Revoked 20,000 sessions of all users.").waitFor({ timeout: 300_000 });
  }
  await ada.getByText("and 20,000 endings").waitFor();
  await screenshot(ada, "console-logout-finished");
  assert.equal(app.stack.redisCli("KEYS", "spring:session:sessions:*").trim(), "");
  const lines = audited(app).filter(({ type }) => type !== "sweep");
  assert.deepEqual(lines.map(({ operator, type, result }) => [operator, type, result]), [["ada", "log-out-everyone", "unfinished"], ["ada", "logout-finished", "done"]]);
  assert.equal(lines[1].revoked, 20_000);
});

test("a search finds a user whom only Spring has seen, and a logout that finds nobody is not green", async (t) => {
  const app = await startApp(t, { config: () => PLAIN });
  springLogins(app, 3000, "user");
  const page = await app.openConsole();
  await search(page, "user2999");
  await page.getByText("Searched all of Redis, which has 3,000 sessions.").waitFor();
  await until("the list", async () => (await column(page, "User")).join() === "user2999");
  await search(page, "nobody");
  await page.getByText("This user has no live session.").waitFor();

  app.stack.redisCli("FLUSHALL");
  springLogins(app, 5, "user", "shop");
  await button(page, "Log everyone out").click();
  await page.getByLabel("to go on").fill("everyone");
  await page.keyboard.press("Enter");
  await page.locator("#outcome .warning").getByText(/The logout of all users found no session.*under shop were not touched/).waitFor();
  await screenshot(page, "console-wrong-namespace");
});
