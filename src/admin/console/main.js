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
    let operator;
    try {
      operator = await api.unlock(token.value.trim());
    } catch (error) {
      failure.textContent = messageOf(error);
      token.select();
      return;
    }
    token.value = "";
    gate.remove();
    byId("operator", HTMLElement).replaceChildren(element("b", {}, operator.name), " ", badge(operator.reach));
    for (const part of document.querySelectorAll("[data-needs]")) {
      if (!api.may(part.getAttribute("data-needs") ?? "")) part.remove();
    }
    byId("counts-only", HTMLElement).hidden = api.may("read");
    for (const id of ["tools", "workspace"]) byId(id, HTMLElement).hidden = false;
    refreshOverview();
    if (api.may("read")) select(0);
    setInterval(refreshQuietly, REFRESH_EVERY);
  });

  function refreshQuietly() {
    if (document.hidden || document.querySelector("dialog[open]")) return;
    quiet.isOn = true;
    refreshOverview();
    // The doctor scans Redis, so it runs only when asked.
    if (api.may("read") && tabs[current].refresh !== refreshDoctor) tabs[current].refresh();
    quiet.isOn = false;
  }

  document.addEventListener("sessions-ended", refreshQuietly);
  document.addEventListener("choose-user", () => select(0));

  byId("refresh", HTMLButtonElement).addEventListener("click", () => {
    refreshOverview();
    if (api.may("read")) tabs[current].refresh();
  });
  // A new document is the one sure way to forget the token and all that it showed.
  byId("lock", HTMLButtonElement).addEventListener("click", () => location.reload());
  token.focus();
})();
