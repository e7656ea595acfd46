// A part of the page that is filled from the API, with its loading and error states and its pages.
/* exported panel, pagedList, quiet */

const PAGE_SIZE = 20;

/** On while the page starts a refresh of its own, which must not disturb anyone. */
const quiet = { isOn: false };

/**
 * Whether new content would take away the focus, a selection or something that was unfolded.
 * @param {HTMLElement} root
 */
function isInUse(root) {
  const selection = getSelection();
  const isSelected = selection?.isCollapsed === false && root.contains(selection.anchorNode);
  const hasFocus = root !== document.activeElement && root.contains(document.activeElement);
  return isSelected || hasFocus || root.querySelector("details[open]") !== null;
}

/**
 * Gives a function that fills `root`. Of calls that overlap, the latest wins.
 * @param {HTMLElement} root
 */
function panel(root) {
  let latest = 0;

  /**
   * @template T
   * @param {() => Promise<T>} load
   * @param {(reply: T) => Child[]} render
   */
  return async function fill(load, render) {
    const isQuiet = quiet.isOn;
    if (isQuiet && (root.ariaBusy === "true" || isInUse(root))) return;
    const mine = ++latest;
    if (!isQuiet) root.setAttribute("aria-busy", "true");
    if (!root.hasChildNodes()) root.append(element("p", { class: "empty" }, "Loading…"));
    let children;
    try {
      const reply = await load();
      if (mine === latest) children = render(reply);
    } catch (error) {
      const retry = button("Try again", () => fill(load, render));
      children = [element("div", { class: "empty" }, element("p", { class: "error", role: "alert" }, messageOf(error)), retry)];
    }
    if (mine !== latest || !children || (isQuiet && isInUse(root))) return;
    const hadFocus = root.contains(document.activeElement);
    root.replaceChildren(...children);
    root.setAttribute("aria-busy", "false");
    // Otherwise a keyboard user would start again from the top of the page.
    if (hadFocus && !root.contains(document.activeElement)) {
      if (!root.hasAttribute("tabindex")) root.tabIndex = -1;
      root.focus();
    }
  };
}

/**
 * A table of a paged route's items, newest first.
 * @template T
 * @param {HTMLElement} root
 * @param {object} source
 * @param {() => string} source.path
 * @param {string} source.member the reply's list
 * @param {() => string} source.empty
 * @param {Record<string, (item: T) => Child>} source.columns
 */
function pagedList(root, { path, member, empty, columns }) {
  /** @type {string[]} the cursor of each page after the first, up to this one */
  let trail = [];
  /** @type {string | null} */
  let next = null;
  const body = element("div", {});
  const fill = panel(body);
  const newer = button("Newer", () => trail.length && turnTo(trail.slice(0, -1)));
  const older = button("Older", () => next && turnTo([...trail, next]));
  const number = element("span", { class: "quiet", "aria-live": "polite" });
  const pager = element("nav", { class: "row end", "aria-label": "Pages", hidden: "" }, number, newer, older);
  root.append(body, pager);

  /** @param {string[]} wanted */
  async function turnTo(wanted) {
    await show(wanted);
    if (root.getBoundingClientRect().top < 0) root.scrollIntoView();
  }

  /** @param {string[]} wanted */
  function show(wanted) {
    const query = new URLSearchParams({ order: "newest", limit: `${PAGE_SIZE}`, cursor: wanted.at(-1) ?? "" });
    return fill(
      () => api.call(`${path()}?${query}`),
      (reply) => {
        [trail, next] = [wanted, reply.next];
        pager.hidden = !trail.length && !next;
        number.textContent = `Page ${trail.length + 1}`;
        // A button that is really disabled would drop the focus.
        newer.setAttribute("aria-disabled", `${!trail.length}`);
        older.setAttribute("aria-disabled", `${!next}`);
        if (reply[member].length) return [table(reply[member], columns)];
        return [element("p", { class: "empty" }, pager.hidden ? empty() : "Nothing is left on this page.")];
      },
    );
  }

  return {
    refresh: () => show(trail),
    restart() {
      [trail, next, pager.hidden] = [[], null, true];
      body.replaceChildren();
      return show(trail);
    },
  };
}
