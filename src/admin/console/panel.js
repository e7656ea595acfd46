// A part of the page that is filled from the API, with its loading and error states and its pages.
/* exported panel, pagedList, quiet */

const PAGE_SIZE = 20;

/** On while the page starts a refresh of its own, which must not disturb anyone. */
const quiet = { isOn: false };

/**
 * Whether new content would take away a selection or something that was unfolded. The page then says that it waits.
 * @param {HTMLElement} root
 */
function pausesFor(root) {
  const selection = getSelection();
  const isSelected = selection?.isCollapsed === false && root.contains(selection.anchorNode);
  return root.toggleAttribute("data-paused", isSelected || root.querySelector("details[open]") !== null);
}

/**
 * Replaces the content. The focus goes to the same control in the same row, or else stays within `root`, since a
 * keyboard user would otherwise start again from the top of the page.
 * @param {HTMLElement} root
 * @param {Child[]} children
 */
function replaceKeepingFocus(root, children) {
  const focused = root.contains(document.activeElement) ? document.activeElement : null;
  const row = focused?.closest("tr")?.dataset.key;
  const column = focused?.closest("td")?.dataset.label;
  root.replaceChildren(...children);
  if (!focused || root.contains(document.activeElement)) return;
  const cell = `tr[data-key="${CSS.escape(row ?? "")}"] td[data-label="${CSS.escape(column ?? "")}"]`;
  const same = root.querySelector(`${cell} :is(button, summary)`);
  if (!root.hasAttribute("tabindex")) root.tabIndex = -1;
  (same instanceof HTMLElement ? same : root).focus({ preventScroll: true });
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
    if (isQuiet && (root.ariaBusy === "true" || pausesFor(root))) return;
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
    if (mine !== latest || !children || (isQuiet && pausesFor(root))) return;
    replaceKeepingFocus(root, children);
    root.setAttribute("aria-busy", "false");
    root.removeAttribute("data-paused");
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
 * @param {(item: T) => string} source.keyOf
 * @param {(reply: any) => void} [source.onReply]
 * @param {Record<string, (item: T) => Child>} source.columns
 */
function pagedList(root, { path, member, empty, keyOf, onReply, columns }) {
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
        onReply?.(reply);
        [trail, next] = [wanted, reply.next];
        pager.hidden = !trail.length && !next;
        number.textContent = `Page ${trail.length + 1}`;
        // A button that is really disabled would drop the focus.
        newer.setAttribute("aria-disabled", `${!trail.length}`);
        older.setAttribute("aria-disabled", `${!next}`);
        if (reply[member].length) return [table(reply[member], columns, keyOf)];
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
