// The list of live sessions: everyone's, or one user's, who can then be logged out everywhere.
/* exported refreshSessions */

const refreshSessions = (() => {
  const field = byId("user", HTMLInputElement);
  const outcome = byId("outcome", HTMLElement);
  /** Empty for everyone. It is not what the field holds, which may have been edited since the search. */
  let user = "";

  const list = pagedList(byId("session-list", HTMLElement), {
    path: () => (user ? api.sessionsOf(user) : "sessions"),
    member: "sessions",
    empty: () => (user ? "This user has no live session. The name must match exactly." : "No live sessions. If you expect some, ask the doctor."),
    /** @type {Record<string, (session: Summary) => Child>} */
    columns: {
      Session: ({ handle }) => {
        const open = () => showSession(handle, () => report("Revoked session ", shortHandle(handle), "."));
        return button(shortHandle(handle), open, { class: "link", "aria-label": `Open session ${handle.slice(-8)}` });
      },
      User: (session) => userLink(session.user),
      "Last seen": (session) => relativeTime(session.last_accessed),
      Expires: (session) => relativeTime(session.expires),
      Address: (session) => session.client_address ?? "unknown",
      "User agent": ({ user_agent }) => element("span", { class: "clipped quiet" }, user_agent ?? "unknown"),
    },
  });

  /** @param {Child[]} words */
  function report(...words) {
    outcome.replaceChildren(...words);
    refreshOverview();
    list.refresh();
  }

  /** @param {string} name */
  function search(name) {
    user = field.value = name;
    byId("scope", HTMLElement).hidden = !user;
    byId("scope-user", HTMLElement).textContent = user;
    outcome.replaceChildren();
    list.restart();
  }

  byId("search", HTMLFormElement).addEventListener("submit", (event) => {
    event.preventDefault();
    search(field.value.trim());
  });
  document.addEventListener("choose-user", (event) => event instanceof CustomEvent && search(event.detail));
  byId("show-all", HTMLButtonElement).addEventListener("click", () => {
    search("");
    field.focus();
  });
  /**
   * @param {Child} whose
   * @returns {(reply: { revoked: number, finished: boolean, unnamed?: number, advice?: string }) => void}
   */
  const reportLogout = (whose) => ({ revoked, finished, unnamed, advice }) => {
    const rest = finished ? "." : " so far. It has not finished: the sweep carries it on.";
    const warning = unnamed ? element("span", { class: "error" }, ` ${plural(unnamed, "login")} with no name could not be checked: ${advice}.`) : "";
    report(`Revoked ${plural(revoked, "session")} of `, whose, rest, warning);
  };

  byId("revoke-all", HTMLButtonElement).addEventListener("click", () => {
    const question = { title: "Log everyone out?", text: ["Every login ends, on every device and in every app."], label: "Log out", phrase: "everyone" };
    confirmAction(question, () => api.call("revoke-all", "POST"), reportLogout("all users"));
  });
  byId("revoke-user", HTMLButtonElement).addEventListener("click", () => {
    const name = user;
    const text = ["Every session of ", userName(name), " ends, on every device."];
    confirmAction(
      { title: "Log out everywhere?", text, label: "Log out" },
      () => api.call(api.sessionsOf(name), "DELETE"),
      reportLogout(userName(name)),
    );
  });
  return list.refresh;
})();
