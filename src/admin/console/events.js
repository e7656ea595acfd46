// Recent events.
/* exported refreshEvents */

/** @param {SessionEvent} event */
function eventKind({ type, reason, operator }) {
  return element("span", { class: "time" }, badge(type), reason ? ` ${reason}` : "", operator ? ` by ${operator}` : "");
}

/** @param {SessionEvent} event */
function eventData(event) {
  const count = Object.keys(event.data).length + (event.omitted?.length ?? 0);
  if (!count) return element("span", { class: "quiet" }, "none");
  return element("details", {}, element("summary", {}, plural(count, "attribute")), attributeList(event));
}

const refreshEvents = pagedList(byId("events", HTMLElement), {
  path: () => "events",
  member: "events",
  empty: () => "No events yet.",
  keyOf: (/** @type {SessionEvent} */ event) => event.id,
  /** @type {Record<string, (event: SessionEvent) => Child>} */
  columns: {
    When: (event) => relativeTime(event.at),
    Event: eventKind,
    User: (event) => userLink(event.user),
    Session: (event) => shortHandle(event.handle),
    Data: eventData,
  },
}).refresh;
