// The `morph` swap for htmx edits the page in place to match a response. Nodes that remain are
// never replaced, so focus, selection and scroll position survive a refresh.
//
//   id, data-row  match an element with its new version, wherever that is among its siblings
//   data-keep     never change this element
//   data-feed     marks a list of events. A focused or selected row stays in it, even after the
//                 response has dropped that row
{
  const isElement = (node) => node.nodeType === Node.ELEMENT_NODE;
  const identity = (node) => node.id || (node.dataset?.row ?? node.nodeName);

  // A feed is not updated while the pointer moves over it, so a click hits the intended row.
  let movedAt = 0;
  addEventListener("pointermove", () => (movedAt = Date.now()), { passive: true });
  const isPointedAt = (feed) => Date.now() - movedAt < 800 && feed.matches(":hover");

  function selected(node) {
    const selection = getSelection();
    return !selection.isCollapsed && node.textContent.trim() && selection.containsNode(node, true);
  }
  const inUse = (node) => selected(node) || node.contains(document.activeElement);

  // The server must not overwrite a <details>'s `open`, or the classes that scripts have set.
  const isClientState = (element, name) =>
    name === "open" || (name === "class" && element.matches(".htmx-request, .arrived"));

  function morphAttributes(old, fresh) {
    for (const name of old.getAttributeNames()) {
      if (!fresh.hasAttribute(name) && !isClientState(old, name)) old.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (old.getAttribute(name) === value || isClientState(old, name)) continue;
      old.setAttribute(name, value);
      if (name.startsWith("hx-")) htmx.process(old);
    }
  }

  function morphChildren(old, fresh) {
    const feed = old.hasAttribute("data-feed");
    if (feed && isPointedAt(old)) return;
    const unused = Map.groupBy(old.childNodes, identity);
    const pairs = [...fresh.childNodes].map((node) => [unused.get(identity(node))?.shift(), node]);
    for (const node of [...unused.values()].flat()) if (!(feed && inUse(node))) node.remove();

    let previous = null;
    let previousElement = null;
    for (const [kept, node] of pairs) {
      const placed = kept ?? node;
      const next = previous ? previous.nextSibling : old.firstChild;
      // Moving an element would drop its focus, selection and scroll, so move the others instead.
      const inOrder = kept && isElement(kept) && kept.previousElementSibling === previousElement;
      if (placed !== next && !inOrder && !(kept && inUse(kept))) old.insertBefore(placed, next);
      if (kept) morph(kept, node);
      else if (isElement(node)) initialize(node, feed);
      previous = placed;
      if (isElement(placed)) previousElement = placed;
    }
  }

  function initialize(element, highlight) {
    htmx.process(element);
    if (!highlight) return;
    element.classList.add("arrived");
    setTimeout(() => element.classList.remove("arrived"), 1400);
  }

  function morph(old, fresh) {
    if (old.isEqualNode(fresh)) return;
    if (!isElement(old)) {
      if (!selected(old)) old.nodeValue = fresh.nodeValue;
    } else if (!old.hasAttribute("data-keep")) {
      morphAttributes(old, fresh);
      morphChildren(old, fresh);
    }
  }

  htmx.defineExtension("morph", {
    handleSwap(style, target, fragment) {
      if (style !== "morph") return false;
      const restoreFocus = rememberFocus();
      morphChildren(target, fragment);
      restoreFocus();
      return true;
    },
  });
}
