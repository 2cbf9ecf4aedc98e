// Lets the keyboard and the pointer choose one of the search suggestions that htmx fetches.
{
  const box = document.getElementById("search");
  const panel = document.getElementById("suggestions");
  const options = () => [...panel.querySelectorAll("[role=option]")];
  const current = () => panel.querySelector("[aria-selected=true]");

  function mark(option) {
    current()?.setAttribute("aria-selected", false);
    option?.setAttribute("aria-selected", true);
    if (option) box.setAttribute("aria-activedescendant", option.id);
    else box.removeAttribute("aria-activedescendant");
  }

  function expand(open) {
    panel.hidden = !open;
    box.setAttribute("aria-expanded", open);
    mark(null);
  }

  function choose(option) {
    box.value = option.dataset.query;
    mark(null);
    box.dispatchEvent(new Event("input"));
  }

  panel.addEventListener("htmx:afterSwap", () => expand(document.activeElement === box));
  box.addEventListener("blur", () => expand(false));

  // `click` would come too late: the box would have lost the focus, which hides the list.
  panel.addEventListener("mousedown", (event) => {
    event.preventDefault();
    const option = event.target.closest("[role=option]");
    if (option) choose(option);
  });

  box.addEventListener("keydown", (event) => {
    const all = panel.hidden ? [] : options();
    const at = all.indexOf(current());
    if (event.key === "ArrowDown") mark(all[at + 1]);
    else if (event.key === "ArrowUp") mark(all.at(at < 0 ? -1 : at - 1));
    else if (["Enter", "Tab"].includes(event.key) && current()) choose(current());
    else if (event.key === "Escape") panel.hidden ? box.blur() : expand(false);
    else return;
    event.preventDefault();
  });
}
