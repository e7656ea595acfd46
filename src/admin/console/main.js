// Unlocks the page and switches between its tabs. A tab is loaded when it is shown.

(() => {
  const tabs = Object.entries({
    sessions: refreshSessions,
    events: refreshEvents,
    failures: refreshWebhooks,
    doctor: refreshDoctor,
  }).map(([id, refresh]) => ({ tab: byId(`${id}-tab`, HTMLButtonElement), body: byId(id, HTMLElement), refresh }));
  const [gate, token] = [byId("gate", HTMLFormElement), byId("token", HTMLInputElement)];
  const REFRESH_EVERY = 5000;
  let current = 0;

  /** @param {number} chosen */
  function select(chosen) {
    current = chosen;
    tabs.forEach(({ tab, body }, place) => {
      tab.setAttribute("aria-selected", `${place === chosen}`);
      tab.tabIndex = place === chosen ? 0 : -1;
      body.hidden = place !== chosen;
    });
    tabs[chosen].tab.focus({ preventScroll: true });
    tabs[chosen].refresh();
  }

  tabs.forEach(({ tab }, place) => tab.addEventListener("click", () => select(place)));
  byId("tabs", HTMLElement).addEventListener("keydown", (event) => {
    /** @type {Record<string, number | undefined>} */
    const moves = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: -1 };
    const place = moves[event.key];
    if (place === undefined || event.altKey) return;
    event.preventDefault();
    select((place + tabs.length) % tabs.length);
  });

  gate.addEventListener("submit", async (event) => {
    event.preventDefault();
    const failure = byId("gate-error", HTMLElement);
    failure.textContent = "";
    api.useToken(token.value.trim());
    try {
      // This route needs the token but not Redis, so the doctor can be reached while Redis is down.
      await api.call("openapi.json");
    } catch (error) {
      failure.textContent = messageOf(error);
      token.select();
      return;
    }
    token.value = "";
    gate.remove();
    for (const id of ["tools", "workspace"]) byId(id, HTMLElement).hidden = false;
    refreshOverview();
    select(0);
    setInterval(refreshQuietly, REFRESH_EVERY);
  });

  function refreshQuietly() {
    if (document.hidden || document.querySelector("dialog[open]")) return;
    quiet.isOn = true;
    refreshOverview();
    // The doctor scans Redis, so it runs only when asked.
    if (tabs[current].refresh !== refreshDoctor) tabs[current].refresh();
    quiet.isOn = false;
  }

  document.addEventListener("choose-user", () => select(0));

  byId("refresh", HTMLButtonElement).addEventListener("click", () => {
    refreshOverview();
    tabs[current].refresh();
  });
  // A new document is the one sure way to forget the token and all that it showed.
  byId("lock", HTMLButtonElement).addEventListener("click", () => location.reload());
  token.focus();
})();
