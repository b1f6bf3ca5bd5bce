// Shortcuts, the theme switch, and keeping the edit token where no other port of this host can get it.
if (location.hash.startsWith("#edit=")) {
  localStorage.editToken = location.hash.slice("#edit=".length);
  history.replaceState(null, "", location.pathname + location.search);
}

const root = document.documentElement;
if (localStorage.theme) root.dataset.theme = localStorage.theme;

document.addEventListener("click", (event) => {
  if (event.target.id !== "theme") return;
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = root.dataset.theme = isDark ? "light" : "dark";
});

document.addEventListener("keydown", (event) => {
  // A key held down must not label case after case. While a label is typed as a number, letters stay shortcuts.
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input:not([name=typed]), select, textarea")) return;
  const control = document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  if (!control) return;
  event.preventDefault();
  if (control.matches("input")) control.focus();
  else control.click();
});
