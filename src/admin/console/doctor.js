// The doctor's findings, worst first, with the lines that cure them.
/* exported refreshDoctor */

const refreshDoctor = (() => {
  const fill = panel(byId("doctor", HTMLElement));
  const ORDER = ["error", "warning", "ok"];

  /** @param {string} toml */
  function settings(toml) {
    const text = element("pre", {}, toml);
    const result = element("span", { class: "quiet", role: "status" });
    const copy = button("Copy TOML", () => {
      getSelection()?.selectAllChildren(text);
      // A sandboxed page is denied the Clipboard API.
      result.textContent = document.execCommand("copy") ? "Copied." : "Selected. Copy it with the keyboard.";
    });
    return element("div", {}, text, element("div", { class: "row" }, copy, result));
  }

  /** @param {Finding} finding */
  function item({ check, status, message, toml }) {
    const text = element("div", {}, element("b", {}, check), ` ${message}`, toml ? settings(toml) : "");
    return element("li", {}, badge(status), text);
  }

  /** @param {{ findings: Finding[] }} report */
  function render({ findings }) {
    const [errors, warnings] = ORDER.map((status) => findings.filter((finding) => finding.status === status).length);
    const verdict = errors + warnings ? `${plural(errors, "error")} and ${plural(warnings, "warning")}` : "Every check passed";
    const time = element("p", { class: "quiet" }, `Checked at ${new Date(api.now()).toLocaleTimeString()}. Refresh to check again.`);
    findings.sort((a, b) => ORDER.indexOf(a.status) - ORDER.indexOf(b.status));
    return [element("h2", {}, verdict), time, element("ul", { class: "findings" }, ...findings.map(item))];
  }

  return () => fill(() => api.call("doctor"), render);
})();
