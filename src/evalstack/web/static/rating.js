// The second click of a double click may land on the next case, which nobody has read yet.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button, a.button")) event.preventDefault();
});

// A digit belongs to the typed label even before `autofocus` has taken effect, or "10" would be stored as 0.
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input")) return;
  if (/^[-\d]$/.test(event.key)) document.querySelector("input[name=typed]")?.focus();
});

// What is typed replaces an earlier label, and does not join it.
document.addEventListener("focusin", ({ target }) => target.matches("input[name=typed]") && target.select());
