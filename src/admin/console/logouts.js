// What came of a logout. One that outlasts its call gets a card, which follows it to its end.
/* exported logouts */

const logouts = (() => {
  const POLL_EVERY = 1000;
  const cards = byId("logouts", HTMLElement);
  /** @type {Set<string>} */
  const followed = new Set();

  /**
   * @param {Child} whose
   * @param {Revoked} reply of a logout that has finished
   */
  function describe(whose, { revoked, unnamed, advice, other_namespaces }) {
    const doubts = [];
    if (!revoked) doubts.push("If you expected some, ask the doctor whether the edge looks in the right place.");
    if (unnamed) doubts.push(`${plural(unnamed, "login")} with no name could not be checked: ${advice}.`);
    if (other_namespaces) doubts.push(`The sessions under ${other_namespaces.join(", ")} were not touched. If those are this app’s, ask the doctor.`);
    const count = revoked ? [`Revoked ${plural(revoked, "session")} of `, whose] : ["The logout of ", whose, " found no session"];
    return toned(doubts.length ? "warning" : "success", ...count, [".", ...doubts].join(" "));
  }

  /** @param {Logout} logout */
  function whose({ user, handle }) {
    if (handle) return element("span", {}, "the handle ", shortHandle(handle));
    return user === null ? "all users" : userName(user);
  }

  /** @param {Logout} logout */
  function progress(logout) {
    const searched = logout.searched ? `, of ${logout.searched.toLocaleString()} looked at` : "";
    const counts = `: ${plural(logout.revoked, "session")} revoked so far${searched}. The others still work.`;
    const words = [`${logout.operator} is logging out `, whose(logout), counts];
    if (logout.state === "lost") return toned("error", ...words, " Redis has lost this logout, so ask for it again.");
    if (logout.state === "stalled" && !api.may("admin")) return toned("error", ...words, " It has stalled, since no sweep is running.");
    return toned("warning", ...words);
  }

  /**
   * Where nothing else sweeps, this page does, if its token may.
   * @param {string} id
   * @param {Partial<Revoked>} first the answer to the call, if this page made it
   */
  async function follow(id, first = {}) {
    if (followed.has(id)) return;
    followed.add(id);
    const [words, note] = [element("p", { role: "status" }, toned("warning", "Logging out…")), element("p", { class: "quiet" })];
    const bar = element("progress", { "aria-label": "The logout is running" });
    const card = element("div", { class: "card" }, words, note, bar);
    cards.append(card);
    card.scrollIntoView({ block: "nearest" });
    let [mustSweep, isSweeping] = [false, false];
    for (; ; await pause(POLL_EVERY)) {
      /** @type {Logout} */
      let logout;
      try {
        logout = await api.call(`logouts/${id}`);
      } catch (error) {
        words.replaceChildren(toned("error", `It is not known whether this logout has finished. ${messageOf(error)}`));
        continue;
      }
      const isFinished = logout.state === "finished";
      words.replaceChildren(isFinished ? describe(whose(logout), { ...first, ...logout }) : progress(logout));
      if (isFinished || logout.state === "lost") break;
      mustSweep ||= logout.state === "stalled" && api.may("admin");
      if (mustSweep && !isSweeping) {
        note.textContent = "No sweep is running, so this page carries the logout on. Keep it open.";
        isSweeping = true;
        api.call("sweep", "POST").catch(() => {}).finally(() => (isSweeping = false));
      }
    }
    followed.delete(id);
    card.replaceChildren(element("div", { class: "row spread" }, words, button("Dismiss", () => card.remove())));
    document.dispatchEvent(new Event("sessions-ended"));
  }

  return {
    /**
     * What to say of the answer to a logout.
     * @param {Child} whose
     * @param {Revoked} reply
     */
    report(whose, reply) {
      if (!reply.id) return describe(whose, reply);
      follow(reply.id, reply);
      return "";
    },

    /** Follows those that other operators have begun, or this one before the page was loaded. */
    async followUnfinished() {
      /** @type {{ logouts: Logout[] }} */
      const reply = await api.call("logouts");
      for (const { id } of reply.logouts) follow(id);
    },
  };
})();
