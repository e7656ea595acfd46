// The list of live sessions: everyone's, or one user's, who can then be logged out everywhere.
/* exported refreshSessions */

const refreshSessions = (() => {
  const field = byId("user", HTMLInputElement);
  const outcome = byId("outcome", HTMLElement);
  /** Empty for everyone. It is not what the field holds, which may have been edited since the search. */
  let user = "";
  /** What is known of the sessions that the user's list lacks. */
  let unlisted = /** @type {"unasked" | "unknown" | "none"} */ ("unasked");

  const list = pagedList(byId("session-list", HTMLElement), {
    path: () => (user ? `${api.pathOf(user)}/sessions` : "sessions"),
    member: "sessions",
    empty() {
      if (!user) return "The edge has seen no live session. If you expect some, ask the doctor.";
      return unlisted === "none" ? "This user has no live session. The name must match exactly, spaces included." : "None has been found so far.";
    },
    keyOf: (/** @type {Summary} */ session) => session.handle,
    onReply(/** @type {{ complete?: boolean }} */ { complete }) {
      if (!user || unlisted !== "unasked") return;
      unlisted = complete ? "none" : "unknown";
      if (!complete) searchAllKeys();
    },
    /** @type {Record<string, (session: Summary) => Child>} */
    columns: {
      Session: ({ handle }) => {
        const open = () => showSession(handle, (reply) => report(reply ? logouts.report("", reply) : toned("success", "Revoked session ", shortHandle(handle), ".")));
        return button(shortHandle(handle), open, { class: "link", "aria-label": `Open session ${handle.slice(-8)}` });
      },
      User: (session) => element("span", {}, userLink(session.user), session.bound ? element("span", { class: "quiet" }, " (bound)") : ""),
      "Last seen": (session) => relativeTime(session.last_accessed),
      Expires: (session) => relativeTime(session.expires),
      Address: (session) => session.client_address ?? "unknown",
      "User agent": ({ user_agent }) => element("span", { class: "clipped quiet" }, user_agent ?? "unknown"),
    },
  });

  async function searchAllKeys() {
    if (!(await keySearch.run(user, list.refresh))) return;
    unlisted = "none";
    list.refresh();
  }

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
    byId("scope-user", HTMLElement).replaceChildren(userName(user));
    unlisted = "unasked";
    keySearch.cancel();
    outcome.replaceChildren();
    list.restart();
  }

  byId("search", HTMLFormElement).addEventListener("submit", (event) => {
    event.preventDefault();
    search(field.value);
  });
  document.addEventListener("choose-user", (event) => event instanceof CustomEvent && search(event.detail));
  byId("show-all", HTMLButtonElement).addEventListener("click", () => {
    search("");
    field.focus();
  });
  /**
   * @param {Child} whose
   * @returns {(reply: Revoked) => void}
   */
  const reportLogout = (whose) => (reply) => report(logouts.report(whose, reply));

  byId("revoke-all", HTMLButtonElement).addEventListener("click", () => {
    const question = { title: "Log everyone out?", text: ["Every login ends, on every device and in every app."], label: "Log out", phrase: "everyone" };
    confirmAction(question, () => api.call("revoke-all", "POST"), reportLogout("all users"));
  });
  byId("revoke-user", HTMLButtonElement).addEventListener("click", () => {
    const name = user;
    const text = ["Every session of ", userName(name), " ends, on every device."];
    confirmAction(
      { title: "Log out everywhere?", text, label: "Log out" },
      () => api.call(`${api.pathOf(name)}/sessions`, "DELETE"),
      reportLogout(userName(name)),
    );
  });
  return list.refresh;
})();
