// Decides when the page asks for itself again, and says so when no answer comes.
{
  const ACTIVE_MS = 1000;
  const IDLE_MS = 5000;
  const SLOW_MS = 2000;
  const IDLE_AFTER_MS = 5 * 60 * 1000;

  const page = document.getElementById("page");
  const banner = document.getElementById("connection-lost");
  const toggle = document.getElementById("live-toggle");
  let lastInput = Date.now();
  let lastAnswer = new Date();
  let lastAsked = Date.now();
  let frozen = false;
  let trouble = "";
  let timer;

  function show() {
    const at = lastAnswer.toLocaleTimeString();
    const state = trouble ? "lost" : frozen ? "frozen" : "live";
    document.documentElement.dataset.connection = state;
    toggle.lastElementChild.textContent = { lost: "Not live", frozen: `Frozen at ${at}`, live: "Live" }[state];
    toggle.setAttribute("aria-pressed", !frozen);
    banner.hidden = !trouble;
    banner.querySelector("strong").textContent = trouble;
    banner.querySelector("time").textContent = at;
  }

  function poll() {
    if (!document.hidden && !frozen) htmx.trigger(page, "refresh");
  }

  // A page that is slow to build, such as a search through every log, is asked for less often.
  function delay() {
    const took = Date.now() - lastAsked;
    if (took > SLOW_MS || Date.now() - lastInput > IDLE_AFTER_MS) return IDLE_MS;
    return ACTIVE_MS;
  }

  if (page.hasAttribute("hx-get")) {
    page.addEventListener("refresh", () => (lastAsked = Date.now()));

    // The next poll waits for this one to end, so a slow server is never asked twice at once.
    page.addEventListener("htmx:afterRequest", ({ target, detail }) => {
      if (target !== page) return;
      if (detail.successful) {
        lastAnswer = new Date();
        trouble = "";
      } else if (!detail.xhr.getResponseHeader("HX-Redirect")) {
        const { status } = detail.xhr;
        trouble = status ? `The server answered with error ${status}.` : "Server unreachable.";
      }
      show();
      clearTimeout(timer);
      timer = setTimeout(poll, delay());
    });

    // During an outage a click only asks again. Freezing would hide it.
    toggle.addEventListener("click", () => {
      frozen = !frozen && !trouble;
      show();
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
