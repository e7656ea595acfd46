// Asks before something that can't be undone. The sandbox forbids `window.confirm`.
/* exported confirmAction */

const confirmAction = (() => {
  const dialog = byId("confirm", HTMLDialogElement);
  const yes = byId("confirm-yes", HTMLButtonElement);
  const failure = byId("confirm-error", HTMLElement);
  const typed = byId("confirm-typed", HTMLInputElement);
  const late = byId("late-failures", HTMLElement);
  let latest = 0;
  typed.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    yes.click();
  });
  byId("confirm-no", HTMLButtonElement).addEventListener("click", () => dialog.close());

  /**
   * If the action fails, the dialog stays open with the cause. If it was closed meanwhile, the cause
   * goes to the top of the page: it must neither be lost nor appear under another question.
   * @template T
   * @param {{ title: string, text: Child[], label: string, phrase?: string }} question `phrase` must be typed
   * @param {() => Promise<T>} action
   * @param {(reply: T) => void} done
   */
  return function ask({ title, text, label, phrase = "" }, action, done) {
    const mine = ++latest;
    const isShown = () => dialog.open && mine === latest;
    let isRunning = false;
    const isReady = () => !isRunning && typed.value.trim().toLowerCase() === phrase;
    const showReadiness = () => mine === latest && yes.setAttribute("aria-disabled", `${!isReady()}`);
    byId("confirm-title", HTMLElement).textContent = title;
    byId("confirm-text", HTMLElement).replaceChildren(...text);
    byId("confirm-phrase", HTMLElement).textContent = phrase;
    byId("confirm-typing", HTMLElement).hidden = !phrase;
    failure.textContent = typed.value = "";
    yes.textContent = label;
    typed.oninput = showReadiness;
    yes.onclick = async () => {
      if (!isReady()) return;
      isRunning = true;
      showReadiness();
      const what = byId("confirm-text", HTMLElement).textContent;
      try {
        const reply = await action();
        if (isShown()) dialog.close();
        done(reply);
      } catch (error) {
        if (isShown()) failure.textContent = messageOf(error);
        else late.append(element("p", { class: "card error" }, `This was not confirmed: “${what}” ${messageOf(error)}`));
      } finally {
        isRunning = false;
        showReadiness();
      }
    };
    showReadiness();
    dialog.showModal();
  };
})();
