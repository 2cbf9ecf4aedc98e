// Handles clicks and hovers: dialogs, menus, table rows, toasts, exact times and chart tooltips.
{
  const DOUBLE_CLICK_MS = 1000;

  const page = document.getElementById("page");
  const dialog = document.getElementById("dialog");
  const toast = document.getElementById("toast");
  const tip = document.getElementById("tip");
  const exactTime = document.getElementById("exact-time");
  let toastTimer;
  let restoreFocus;

  // On a phone the tabs scroll sideways, so bring the current one into view.
  const tabs = document.querySelector(".tabs");
  const currentTab = tabs.querySelector("[aria-current]");
  if (currentTab) tabs.scrollLeft = currentTab.offsetLeft - (tabs.clientWidth - currentTab.offsetWidth) / 2;

  function showToast(message) {
    toast.textContent = message;
    clearTimeout(toastTimer);
    toastTimer = setTimeout(() => (toast.textContent = ""), 6000 + 40 * message.length);
  }

  dialog.addEventListener("htmx:afterSettle", () => {
    if (!dialog.open) {
      restoreFocus = rememberFocus();
      dialog.showModal();
    }
    dialog.querySelector("[aria-invalid=true]")?.focus();
  });

  // A refresh behind the dialog may have replaced the button that opened it.
  dialog.addEventListener("close", () => restoreFocus());

  // The response to an action triggers the `done` event, through the HX-Trigger header.
  document.addEventListener("done", ({ detail }) => {
    dialog.close();
    showToast(detail.message);
    htmx.trigger(page, "refresh");
  });

  document.addEventListener("htmx:afterRequest", ({ detail }) => {
    const { elt, xhr, successful } = detail;
    if (successful || elt.matches("#page, #search") || xhr.getResponseHeader("HX-Redirect")) return;
    const cause = xhr.status ? `the server answered ${xhr.status}` : "the server did not answer";
    // An open dialog covers the toast, so show the error in the dialog and keep what was typed.
    const alert = dialog.open && dialog.querySelector("[role=alert]");
    if (alert) Object.assign(alert, { hidden: false, textContent: `That failed: ${cause}.` });
    else showToast(`That failed: ${cause}.`);
  });

  // Ignore the second click of a double click. The action redraws the page, which can put a
  // different button under the pointer.
  let lastAction = { at: -Infinity };
  document.addEventListener("click", (event) => {
    if (!event.detail || !event.target.closest("#page button")) return;
    const [at, x, y] = [Date.now(), event.clientX, event.clientY];
    const isNear = Math.hypot(x - lastAction.x, y - lastAction.y) < 8;
    if (isNear && at - lastAction.at < DOUBLE_CLICK_MS) {
      event.preventDefault();
      event.stopPropagation();
    } else if (event.target.closest("form[hx-post]")) lastAction = { at, x, y };
  }, true);

  function showExact(time) {
    exactTime.textContent = time.title;
    exactTime.showPopover();
    const { right, bottom } = time.getBoundingClientRect();
    exactTime.style.left = `${Math.max(8, right - exactTime.offsetWidth)}px`;
    exactTime.style.top = `${Math.min(bottom + 6, innerHeight - exactTime.offsetHeight - 8)}px`;
  }

  document.addEventListener("click", ({ target }) => {
    if (target.matches("time[title]") && !target.closest("a")) return showExact(target);
    if (target.closest("[data-close]")) target.closest("dialog").close();
    if (target.closest("#show-keys")) document.getElementById("keys").showModal();
    for (const menu of document.querySelectorAll(".menu[open]")) {
      if (!menu.contains(target)) menu.open = false;
    }
    // A click anywhere in a row follows the row's link, unless the user was selecting text.
    if (!target.closest("a, button, summary") && getSelection().isCollapsed) {
      target.closest(".row, tr")?.querySelector("a.row-link")?.click();
    }
  });

  document.addEventListener("pointermove", ({ target, clientX, clientY }) => {
    tip.hidden = !target.dataset?.tip;
    if (tip.hidden) return;
    tip.textContent = target.dataset.tip;
    const fitsRight = clientX + tip.offsetWidth + 32 < innerWidth;
    tip.style.left = `${fitsRight ? clientX + 14 : Math.max(0, clientX - tip.offsetWidth - 14)}px`;
    tip.style.top = `${clientY + 14}px`;
  });
}
