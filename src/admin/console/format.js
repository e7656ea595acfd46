// How values are shown.
/* exported MINUTE, duration, relativeTime, plural, userName, toned, userLink, shortHandle, badge, facts, attributeList */

const MINUTE = 60_000;

/** @param {number} length in milliseconds */
function duration(length) {
  /** @type {[number, string][]} */
  const units = [[1440 * MINUTE, "days"], [60 * MINUTE, "h"], [MINUTE, "min"]];
  const [size, name] = units.find(([size]) => length >= 2 * size) ?? [1000, "s"];
  return `${Math.round(length / size)} ${name}`;
}

/** @param {number | null} at */
function relativeTime(at, now = api.now()) {
  if (at === null) return "never";
  const words = at - now > 1000 ? `in ${duration(at - now)}` : `${duration(Math.max(now - at, 0))} ago`;
  return element("span", { class: "time", title: new Date(at).toLocaleString() }, words);
}

/**
 * @param {number} count
 * @param {string} noun
 */
function plural(count, noun) {
  return `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {string | null} user */
function userName(user) {
  return user === null ? element("i", { class: "quiet" }, "anonymous") : exactName(user);
}

/**
 * In quotation marks if it starts or ends with a space, which would else not be seen.
 * @param {string} user
 */
function exactName(user) {
  return element("bdi", {}, user === user.trim() ? user : `“${user}”`);
}

/**
 * An outcome in its colour. Only what has finished, and is known to have worked, is a `success`.
 * @param {"success" | "warning" | "error"} tone
 * @param {Child[]} words
 */
function toned(tone, ...words) {
  return element("span", { class: tone }, ...words);
}

/**
 * A name that leads to its user's sessions.
 * @param {string | null} user
 */
function userLink(user) {
  const open = () => document.dispatchEvent(new CustomEvent("choose-user", { detail: user }));
  return user === null ? userName(user) : button(userName(user), open, { class: "link", title: "Show this user’s sessions" });
}

/**
 * Its end, because a handle begins with the time of creation.
 * @param {string} handle
 */
function shortHandle(handle) {
  return element("code", { title: handle }, `…${handle.slice(-8)}`);
}

/** @param {string} kind an event's type or a finding's status */
function badge(kind) {
  return element("span", { class: "badge", "data-kind": kind }, kind);
}

/** @param {[Child, Child][]} pairs */
function facts(pairs) {
  const rows = pairs.map(([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value)));
  return element("dl", { class: "facts" }, ...rows);
}

/** @param {Attributes} holder */
function attributeList({ data, omitted = [] }) {
  /** @type {[Child, Child][]} */
  const pairs = Object.entries(data).map(([name, value]) => [name, element("pre", {}, JSON.stringify(value, null, 2))]);
  for (const name of omitted) pairs.push([name, element("i", { class: "quiet" }, "Not shown: it has no JSON form, or it holds the session id.")]);
  return pairs.length ? facts(pairs) : element("p", { class: "quiet" }, "No attributes.");
}
