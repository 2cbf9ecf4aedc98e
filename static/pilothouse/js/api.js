// Makes Swagger UI's dark mode follow the dashboard's theme.
{
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");

  function follow() {
    const { theme } = root.dataset;
    root.classList.toggle("dark-mode", theme === "auto" ? system.matches : theme === "dark");
  }

  follow();
  system.addEventListener("change", follow);
  new MutationObserver(follow).observe(root, { attributeFilter: ["data-theme"] });
}
