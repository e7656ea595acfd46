// Chromium, and checks that apply to any page.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after } from "node:test";
import { chromium } from "playwright-core";

export const PHONE = { viewport: { width: 360, height: 740 } };
/** Markup, slashes, glob characters, URL syntax and an emoji. */
export const ODD_NAME = `<img src=x onerror=alert(1)>/*?[a]#%2F\\"'&amp; 🦀`;

const onPath = (name) => process.env.PATH.split(delimiter).map((directory) => join(directory, name));
const executablePath = process.env.CHROMIUM ?? ["chromium", "chromium-browser", "google-chrome"].flatMap(onPath).find(existsSync);
assert.ok(executablePath, "put chromium on PATH, or name it in CHROMIUM");
// oidc-provider's pages ask for a font from the internet. Blocking that in Playwright would turn the HTTP cache off.
const ONLY_THIS_MACHINE = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost, EXCLUDE *.localhost";
export const LAUNCH = {
  executablePath,
  args: ["--disable-gpu", "--disable-quic", "--no-proxy-server", ONLY_THIS_MACHINE],
  ignoreDefaultArgs: ["--disable-back-forward-cache"],
};
const browser = await chromium.launch(LAUNCH);
after(() => browser.close());

/** A page with cookies of its own. A script error or a breach of the page's policy fails the test. */
export async function newPage(t, options = {}) {
  const context = await browser.newContext({ viewport: { width: 1280, height: 860 }, locale: "en-GB", ...options });
  context.setDefaultTimeout(60_000);
  const page = await context.newPage();
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => faults.push(`dialog: ${dialog.message()}`) && dialog.dismiss());
  page.on("console", (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()));
  t.after(async () => {
    if (t.error) t.diagnostic(`${page.url()} shows: ${await page.innerText("body", { timeout: 1000 }).catch(String)}`);
    await context.close();
    assert.deepEqual(faults, []);
  });
  return page;
}

export async function assertFits(page) {
  const tooWide = await page.evaluate(() =>
    [document.documentElement, ...document.querySelectorAll("dialog[open]")]
      .filter((box) => box.scrollWidth > box.clientWidth)
      .map((box) => box.tagName),
  );
  assert.deepEqual(tooWide, [], "nothing scrolls sideways");
}

export async function isDark(page) {
  const colour = await page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  return colour.match(/\d+/g).every((channel) => channel < 128);
}

export async function screenshot(page, name) {
  if (process.env.SCREENSHOTS) await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`), fullPage: true });
}

export const button = (scope, name) => scope.getByRole("button", { name, exact: true });
