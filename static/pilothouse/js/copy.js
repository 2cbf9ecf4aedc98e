// Makes the buttons of templates/core_app/copy_button.html copy their text.
{
  const RESULT_SHOWN_MS = 2000;
  const timers = new WeakMap();

  // Browsers offer `navigator.clipboard` only over HTTPS and on localhost. This works anywhere.
  function copyFromSelection(button) {
    const field = document.createElement("textarea");
    Object.assign(field, { value: button.dataset.copy, readOnly: true, className: "copy-source" });
    // Nothing outside an open dialog can be selected.
    (button.closest("dialog") ?? document.body).append(field);
    field.select();
    const copied = document.execCommand("copy");
    field.remove();
    button.focus({ preventScroll: true });
    return copied;
  }

  async function copy(button) {
    try {
      await navigator.clipboard.writeText(button.dataset.copy);
      return true;
    } catch {
      return copyFromSelection(button);
    }
  }

  document.addEventListener("click", async ({ target }) => {
    const button = target.closest("[data-copy]");
    if (!button) return;
    const result = button.querySelector(".copy-result");
    result.textContent = (await copy(button)) ? "Copied" : "Not copied";
    clearTimeout(timers.get(button));
    timers.set(button, setTimeout(() => (result.textContent = ""), RESULT_SHOWN_MS));
  });
}
