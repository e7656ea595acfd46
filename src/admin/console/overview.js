// The headline counts and the plot, both from `stats`.
/* exported refreshOverview */

const refreshOverview = (() => {
  const fill = panel(byId("counts", HTMLElement));
  const activity = byId("activity", HTMLElement);
  const range = byId("range", HTMLSelectElement);

  /**
   * @param {string} name
   * @param {number} count
   * @param {Child[]} note
   */
  function tile(name, count, note, isTrouble = false) {
    const figure = element("dd", { class: isTrouble ? "figure error" : "figure" }, count.toLocaleString());
    return element("div", { class: "card" }, element("dt", {}, name), figure, element("dd", { class: "quiet" }, ...note));
  }

  /** @param {Stats} stats */
  function render(stats) {
    const draw = () => byId("plot", HTMLElement).replaceChildren(...plot(stats, Number(range.value)));
    range.onchange = draw;
    draw();
    activity.hidden = false;
    byId("updated", HTMLElement).textContent = `As of ${new Date(stats.now).toLocaleTimeString()}`;
    const { created, login, deleted, expired } = stats.events;
    const swept = stats.swept_at === null ? ["no sweep yet"] : ["swept ", relativeTime(stats.swept_at, stats.now)];
    const dropped = stats.webhooks_dropped ? `, ${stats.webhooks_dropped.toLocaleString()} dropped` : "";
    const failing = stats.webhooks_failing + stats.webhooks_failed;
    const cause = stats.webhook_error ? `: ${stats.webhook_error}` : "";
    const deliveries = [`${stats.webhooks_pending.toLocaleString()} waiting, ${stats.webhooks_failed.toLocaleString()} given up on`, dropped, cause];
    const tiles = [
      tile("Live sessions", stats.live, [`of ${created.toLocaleString()} that the edge has seen`]),
      tile("Logins in all", login, [`and ${plural(deleted + expired, "ending")}`]),
      tile("Overdue", stats.overdue, swept),
      tile("Failing webhooks", failing, deliveries, failing > 0 || dropped !== ""),
    ];
    if (stats.refused_cookies) {
      tiles.push(tile("Refused cookies", stats.refused_cookies, ["copied, or from a browser that lost its key"]));
    }
    if (stats.revocations_pending) {
      tiles.push(tile("Unfinished logouts", stats.revocations_pending, ["some of their sessions still work"], true));
      if (api.may("read")) logouts.followUnfinished().catch(() => {});
    }
    return [element("dl", { class: "tiles" }, ...tiles)];
  }

  return () => fill(() => api.call("stats"), render);
})();
