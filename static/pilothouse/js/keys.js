// Keyboard shortcuts. templates/core_app/keys.html lists them.
{
  const find = document.getElementById("find");
  let afterG = false;

  function step(by) {
    const links = [...document.querySelectorAll(".row-link")].filter((a) => a.checkVisibility());
    links[Math.max(0, links.indexOf(document.activeElement) + by)]?.focus();
  }

  function search() {
    const box = document.getElementById("search");
    if (!box) return location.assign(`${document.querySelector("[data-key=h]").href}#search`);
    box.focus();
    box.setSelectionRange(box.value.length, box.value.length);
  }

  function closeMenu() {
    const menu = document.querySelector(".menu[open]");
    if (menu?.contains(document.activeElement)) menu.querySelector("summary").focus();
    menu?.removeAttribute("open");
  }

  const shortcuts = {
    "/": () => (find.focus(), find.select()),
    s: search,
    "?": () => document.getElementById("keys").showModal(),
    j: () => step(1),
    k: () => step(-1),
    g: () => (afterG = true),
  };

  find.addEventListener("keydown", ({ key }) => key === "Escape" && find.blur());
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape") return closeMenu();
    const busy = event.target.closest("input, textarea, select, dialog[open]");
    if (busy || event.ctrlKey || event.metaKey || event.altKey) return;
    const tab = afterG && document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
    afterG = false;
    const action = tab ? () => tab.click() : shortcuts[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  });
}
