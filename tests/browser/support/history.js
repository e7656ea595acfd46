// The Back button. Playwright's own waits for a load, which a page from the back/forward cache never has.
import { until } from "./process.js";

const LOOK = `document.readyState === "complete" && {
  url: location.href,
  text: document.body.innerText,
  fields: [...document.querySelectorAll("input:not([type=hidden])")].map((field) => field.value),
}`;

/** Presses Back, and tells what is on the screen then. Gives null at the start of the history. */
export async function back(page) {
  const devtools = await page.context().newCDPSession(page);
  const { currentIndex, entries } = await devtools.send("Page.getNavigationHistory");
  const previous = entries[currentIndex - 1];
  if (!previous?.url.startsWith("http")) return devtools.detach().then(() => null);

  let wasRestored;
  devtools.on("Page.frameNavigated", ({ type }) => (wasRestored = type === "BackForwardCacheRestore"));
  await devtools.send("Page.enable");
  await devtools.send("Page.navigateToHistoryEntry", { entryId: previous.id });
  // The browser fills a form in again just after the load.
  const expression = `new Promise((resolve) => requestAnimationFrame(() => setTimeout(() => resolve(${LOOK}))))`;
  const look = () => devtools.send("Runtime.evaluate", { expression, awaitPromise: true, returnByValue: true }).catch(() => null);
  const seen = await until("the page before", async () => wasRestored !== undefined && (await look())?.result.value, 60_000);
  await devtools.detach();
  return { ...seen, wasRestored };
}

/** All that someone sees who presses Back until the history ends. */
export async function allTheWayBack(page) {
  const pages = [];
  for (let seen; (seen = await back(page)); ) pages.push(seen);
  return pages;
}
