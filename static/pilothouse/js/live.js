// Polls the server to refresh the page, and shows a banner while the polls fail.
{
  const ACTIVE_MS = 1000;
  const IDLE_MS = 5000;
  const SLOW_MS = 2000;
  const IDLE_AFTER_MS = 5 * 60 * 1000;
  // What the banner says for an HTTP status. A row that the user may no longer see gives a 404.
  const FAILURES = {
    0: "Server unreachable.",
    403: "Your access to this page has ended. An administrator can give it back.",
    404: "What this page shows has been deleted, or your access to it has ended.",
  };

  const page = document.getElementById("page");
  const banner = document.getElementById("connection-lost");
  const toggle = document.getElementById("live-toggle");
  let lastInput = Date.now();
  let lastResponse = new Date();
  let lastRequest = Date.now();
  let frozen = false;
  let failure = "";
  let timer;

  function showStatus() {
    const at = lastResponse.toLocaleTimeString();
    const state = failure ? "lost" : frozen ? "frozen" : "live";
    document.documentElement.dataset.connection = state;
    toggle.lastElementChild.textContent = { lost: "Not live", frozen: `Frozen at ${at}`, live: "Live" }[state];
    toggle.setAttribute("aria-pressed", !frozen);
    banner.hidden = !failure;
    banner.querySelector("strong").textContent = failure;
    banner.querySelector("time").textContent = at;
  }

  function poll() {
    if (!document.hidden && !frozen) htmx.trigger(page, "refresh");
  }

  // Poll less often if the user is idle, or if the page is slow to build, as a log search is.
  function delay() {
    const took = Date.now() - lastRequest;
    if (took > SLOW_MS || Date.now() - lastInput > IDLE_AFTER_MS) return IDLE_MS;
    return ACTIVE_MS;
  }

  if (page.hasAttribute("hx-get")) {
    page.addEventListener("refresh", () => (lastRequest = Date.now()));

    // Schedule the next poll only when this one ends, so that requests never pile up.
    page.addEventListener("htmx:afterRequest", ({ target, detail }) => {
      if (target !== page) return;
      if (detail.successful) {
        lastResponse = new Date();
        failure = "";
      } else if (!detail.xhr.getResponseHeader("HX-Redirect")) {
        const { status } = detail.xhr;
        failure = FAILURES[status] ?? `The server answered with error ${status}.`;
      }
      showStatus();
      clearTimeout(timer);
      timer = setTimeout(poll, delay());
    });

    // During an outage, a click retries. Freezing the page then would hide the outage.
    toggle.addEventListener("click", () => {
      frozen = !frozen && !failure;
      showStatus();
      poll();
    });

    for (const type of ["pointermove", "pointerdown", "keydown", "wheel"]) {
      addEventListener(type, () => (lastInput = Date.now()), { passive: true });
    }
    document.addEventListener("visibilitychange", () => {
      lastInput = Date.now();
      poll();
    });
    timer = setTimeout(poll, ACTIVE_MS);
  }
}
