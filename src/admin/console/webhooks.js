// Deliveries that wait and that were given up on, which can be sent again or cleared.
/* exported refreshWebhooks */

const refreshWebhooks = (() => {
  const outcome = byId("webhook-outcome", HTMLElement);

  const waiting = pagedList(byId("waiting", HTMLElement), {
    path: () => "webhooks/pending",
    member: "pending",
    empty: () => "No delivery waits.",
    /** @type {Record<string, (delivery: Waiting) => Child>} */
    columns: {
      "Next attempt": ({ next_attempt }) => (next_attempt > api.now() ? relativeTime(next_attempt) : "now"),
      "Last failure": ({ error, attempts }) => (attempts ? `${error ?? "it failed"}, after ${plural(attempts, "attempt")}` : "none"),
      Of: ({ id }) => id.split("-")[1].replace("over", "ending"),
      Handle: ({ id }) => shortHandle(id.split("-")[0]),
    },
  });

  const givenUp = pagedList(byId("given-up", HTMLElement), {
    path: () => "webhooks/failed",
    member: "failures",
    empty: () => "No delivery has been given up on.",
    /** @type {Record<string, (failure: Failure) => Child>} */
    columns: {
      "Given up": (failure) => relativeTime(failure.at),
      Cause: ({ error, attempts }) => `${error}, after ${plural(attempts, "attempt")}`,
      Event: ({ event }) => (event ? eventKind(event) : "unreadable"),
      User: ({ event }) => (event ? userLink(event.user) : ""),
      Session: ({ event }) => (event ? shortHandle(event.handle) : ""),
      Data: ({ event }) => (event ? eventData(event) : ""),
    },
  });

  /** @param {Child} words */
  function report(words) {
    outcome.replaceChildren(words);
    refreshOverview();
    waiting.restart();
    givenUp.restart();
  }

  byId("retry", HTMLButtonElement).addEventListener("click", () => {
    const text = ["Every delivery that waits or was given up on is sent again."];
    confirmAction({ title: "Send them again now?", text, label: "Send" }, () => api.call("webhooks/retry", "POST"), ({ retried, finished, webhooks }) => {
      const words = `Sending ${plural(retried, "event")} again: ${webhooks.delivered} delivered and ${webhooks.failed} failed so far.`;
      report(element("span", { class: webhooks.failed ? "error" : "" }, words, finished ? "" : " There are more: do this once more."));
    });
  });
  byId("forget", HTMLButtonElement).addEventListener("click", () => {
    const text = ["The deliveries that were given up on are forgotten, and can’t be sent again."];
    confirmAction({ title: "Clear them?", text, label: "Forget them" }, () => api.call("webhooks/failed", "DELETE"), () => report("Cleared."));
  });
  return () => Promise.all([waiting.refresh(), givenUp.refresh()]);
})();
