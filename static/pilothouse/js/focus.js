// Notes which element has the focus, and returns a function to call after the page has changed.
// If the element has gone by then, that function focuses the button in the same table cell. This
// happens when Resume replaces Pause.
function rememberFocus() {
  const focused = document.activeElement;
  const cell = focused.closest("td");
  return () => {
    if (!focused.isConnected) cell?.querySelector("button")?.focus({ preventScroll: true });
  };
}
