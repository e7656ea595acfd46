// Searches all keys for a user's sessions, where Redis's lists may lack some.
/* exported keySearch */

const keySearch = (() => {
  const line = byId("search-state", HTMLElement);
  let latest = 0;

  return {
    cancel() {
      latest++;
      line.replaceChildren();
    },

    /**
     * Gives whether it has been through all keys, and could read every name.
     * @param {string} user
     * @param {() => void} onFound
     */
    async run(user, onFound) {
      const mine = ++latest;
      let [cursor, searched, unnamed, advice] = ["", 0, 0, ""];
      try {
        do {
          const soFar = searched ? ` ${plural(searched, "session")} looked at so far.` : "";
          line.replaceChildren(toned("warning", `Searching for sessions that only Spring has seen.${soFar}`));
          const step = await api.call(`${api.pathOf(user)}/search?cursor=${cursor}`);
          if (mine !== latest) return false;
          if (step.found) onFound();
          [cursor, searched, unnamed, advice] = [step.next, searched + step.searched, unnamed + (step.unnamed ?? 0), step.advice ?? advice];
        } while (cursor);
      } catch (error) {
        if (mine === latest) line.replaceChildren(toned("error", `The search stopped early, so this list may lack sessions. ${messageOf(error)}`));
        return false;
      }
      const done = element("span", { class: "quiet" }, `Searched all of Redis, which has ${plural(searched, "session")}.`);
      line.replaceChildren(unnamed ? toned("warning", `${plural(unnamed, "login")} with no name could not be checked: ${advice}.`) : done);
      return !unnamed;
    },
  };
})();
