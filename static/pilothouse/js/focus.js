// Notes which element has the focus, and returns a function to call after the page has changed.
// If that element has gone, as when Resume replaces Pause, it focuses the button in the same cell.
function rememberFocus() {
  const focused = document.activeElement;
  const cell = focused.closest("td");
  return () => {
    if (!focused.isConnected) cell?.querySelector("button")?.focus({ preventScroll: true });
  };
}
