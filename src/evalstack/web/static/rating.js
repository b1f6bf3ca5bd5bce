// The second click of a double click may land on the next case, which nobody has read yet.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button, a.button")) event.preventDefault();
});

// While a label is being typed as a number, the letters keep their shortcuts.
document.addEventListener("keydown", (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || !event.target.matches("input[name=typed]")) return;
  const control = document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  if (!control) return;
  event.preventDefault();
  if (control.matches("input")) control.focus();
  else control.click();
});
