// Deliveries that wait and that were given up on, which can be sent again or cleared.
/* exported refreshWebhooks */

const refreshWebhooks = (() => {
  const POLL_EVERY = 1000;
  /** A reaper takes up a delivery within a second of its time. */
  const STALLED_AFTER = 3000;
  const outcome = byId("webhook-outcome", HTMLElement);
  let latest = 0;

  const waiting = pagedList(byId("waiting", HTMLElement), {
    path: () => "webhooks/pending",
    member: "pending",
    empty: () => "No delivery waits.",
    keyOf: (/** @type {Waiting} */ delivery) => delivery.id,
    /** @type {Record<string, (delivery: Waiting) => Child>} */
    columns: {
      "Next attempt": ({ next_attempt }) => (next_attempt > api.now() ? relativeTime(next_attempt) : "now"),
      "Last failure": ({ error, attempts }) => (attempts ? `${error ?? "it failed"}, after ${plural(attempts, "attempt")}` : "none"),
      Of: ({ type }) => (type ? badge(type) : "unreadable"),
      For: ({ type, user }) => (type ? userLink(user) : ""),
      Handle: ({ handle }) => (handle ? shortHandle(handle) : ""),
    },
  });

  const givenUp = pagedList(byId("given-up", HTMLElement), {
    path: () => "webhooks/failed",
    member: "failures",
    empty: () => "No delivery has been given up on.",
    keyOf: (/** @type {Failure} */ failure) => `${failure.at} ${failure.event?.id}`,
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

  /**
   * Follows the deliveries until none waits. Where no reaper sends them, this page does.
   * @param {{ retried: number, finished: boolean }} reply
   */
  async function follow({ retried, finished }) {
    const mine = ++latest;
    report(toned("warning", `Sending ${plural(retried, "event")} again…`));
    try {
      while (!finished) {
        const more = await api.call("webhooks/retry", "POST");
        [retried, finished] = [retried + more.retried, more.finished || mine !== latest];
      }
      for (; mine === latest; await pause(POLL_EVERY)) {
        /** @type {Stats} */
        const { webhooks_pending: pending, webhooks_failing: failing, webhooks_failed: failed, webhook_lag: lag } = await api.call("stats");
        if (mine !== latest) return;
        const sent = `Sent ${plural(retried, "event")} again`;
        const gaveUp = failed ? ` Given up on: ${failed.toLocaleString()}.` : "";
        if (!pending) return report(failed ? toned("error", `${sent}.${gaveUp}`) : toned("success", `${sent}. None is left to deliver.`));
        const left = `Still waiting: ${pending.toLocaleString()}, of which ${failing.toLocaleString()} failed the last time.`;
        outcome.replaceChildren(toned(failed ? "error" : "warning", `${sent}. ${left}${gaveUp}`));
        if (lag > STALLED_AFTER) await api.call("sweep", "POST");
      }
    } catch (error) {
      if (mine === latest) report(toned("error", `It is not known whether they were delivered. ${messageOf(error)}`));
    }
  }

  byId("retry", HTMLButtonElement).addEventListener("click", () => {
    const text = ["Every delivery that waits or was given up on is sent again."];
    confirmAction({ title: "Send them again now?", text, label: "Send" }, () => api.call("webhooks/retry", "POST"), follow);
  });
  byId("forget", HTMLButtonElement).addEventListener("click", () => {
    const text = ["The deliveries that were given up on are forgotten, and can’t be sent again."];
    confirmAction({ title: "Clear them?", text, label: "Forget them" }, () => api.call("webhooks/failed", "DELETE"), () => {
      // With those forgotten, the counts would make it seem that they had been delivered.
      latest++;
      report(toned("success", "Cleared."));
    });
  });
  return () => Promise.all([waiting.refresh(), givenUp.refresh()]);
})();
