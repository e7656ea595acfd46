// One session, whole, in a dialog from which it can be revoked.
/* exported showSession */

const showSession = (() => {
  const dialog = byId("detail", HTMLDialogElement);
  const body = byId("detail-body", HTMLElement);
  const fill = panel(body);
  byId("detail-close", HTMLButtonElement).addEventListener("click", () => dialog.close());

  /** @param {number | null} at */
  const moment = (at) => (at === null ? "never" : element("span", {}, new Date(at).toLocaleString(), " (", relativeTime(at), ")"));

  /** @param {Summary} session */
  function describe(session) {
    return facts([
      ["Handle", element("code", {}, session.handle)],
      ["User", userName(session.user)],
      ["Roles", session.roles.join(", ") || "none"],
      ["Created", moment(session.created)],
      ["Logged in", session.authenticated_at === null ? "no" : moment(session.authenticated_at)],
      ["Bound to a device", session.bound ? "yes" : "no"],
      ["Last seen", moment(session.last_accessed)],
      ["Expires", moment(session.expires)],
      ["Idle limit", session.timeout === null ? "none" : duration(session.timeout * 1000)],
      ["Address", session.client_address ?? "unknown"],
      ["User agent", session.user_agent ?? "unknown"],
    ]);
  }

  /**
   * @param {string} handle
   * @param {(reply: Revoked | null) => void} onRevoked with a reply if the search for it goes on
   */
  return function show(handle, onRevoked) {
    const path = `sessions/${encodeURIComponent(handle)}`;

    /** @param {Summary & Attributes} session */
    function render(session) {
      const text = ["Session ", shortHandle(handle), " (", userName(session.user), ") ends at once, and its data is lost."];
      const revokeNow = () => api.call(path, "DELETE");
      const ask = () =>
        confirmAction({ title: "Revoke this session?", text, label: "Revoke" }, revokeNow, (reply) => {
          dialog.close();
          onRevoked(reply);
        });
      const revoke = element("div", { class: "row end" }, button("Revoke session", ask, { class: "danger" }));
      return [describe(session), element("h3", {}, "Attributes"), attributeList(session), api.may("admin") ? revoke : ""];
    }

    body.replaceChildren();
    dialog.showModal();
    return fill(() => api.call(path), render);
  };
})();
