// The editor: line numbers, mistakes marked at their lines, and a check whenever typing pauses. It needs forms.js.
const PAUSE_MS = 350;
const form = document.querySelector("[data-editor]");
const [area, gutter, checked] = ["textarea", ".gutter", "#checked"].map((part) => form.querySelector(part));
let [saved, timer, isChecking] = ["", null, false];

function draw() {
  const marked = new Set([...checked.querySelectorAll(".mistakes [data-line]")].map((each) => Number(each.dataset.line)));
  const lines = new DocumentFragment();
  area.value.split("\n").forEach((textContent, at) => {
    const line = Object.assign(document.createElement("div"), { textContent, className: marked.has(at + 1) ? "wrong" : "" });
    line.dataset.number = at + 1;
    lines.append(line);
  });
  gutter.replaceChildren(lines);
  gutter.scrollTop = area.scrollTop;
  document.querySelector("[data-unsaved]").hidden = area.value === saved;
  const baseline = form.querySelector("[data-baseline]");
  if (baseline) baseline.hidden = baseline.control.disabled = !/^[^#\n]*max_drop/m.test(area.value);
}

// One check at a time, and only the reply to the present text is shown.
async function check() {
  if (isChecking) return;
  isChecking = true;
  const text = area.value;
  try {
    const reply = await send("/workbench/check", new URLSearchParams({ ...Object.fromEntries(new FormData(form)), text }));
    if (text === area.value) await show(checked, reply);
  } catch {
    tell(checked, NO_APP);
  }
  isChecking = false;
  checked.classList.toggle("stale", text !== area.value);
  if (text === area.value) draw();
  else check();
}

area.addEventListener("input", () => {
  checked.classList.add("stale");
  form.querySelector("[data-saved]")?.remove();
  clearTimeout(timer);
  timer = setTimeout(check, PAUSE_MS);
  draw();
});

area.addEventListener("scroll", () => (gutter.scrollTop = area.scrollTop));

checked.addEventListener("click", ({ target }) => {
  if (!target.dataset.line) return;
  const lines = area.value.split("\n").slice(0, target.dataset.line);
  const end = lines.join("\n").length;
  area.focus({ preventScroll: true });
  area.setSelectionRange(end - lines.at(-1).length, end);
  area.scrollTop = gutter.children[lines.length - 1].offsetTop - area.clientHeight / 2;
  area.scrollIntoView({ block: "nearest" });
});

form.addEventListener("answered", ({ detail }) => {
  const notice = detail.place.querySelector("[data-saved]");
  if (notice) form.elements.namedItem("version").value = notice.dataset.saved;
  if (notice || detail.isLeaving) saved = detail.sent.get("text").replaceAll("\r\n", "\n");
  draw();
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  form.querySelector("[data-save]").click();
});

addEventListener("beforeunload", (event) => area.value === saved || event.preventDefault());

// A file may hold a password, so its text takes the edit token, and is not part of the page.
async function load() {
  const reply = await send("/workbench/text", new URLSearchParams({ file: form.elements.file.value }));
  if (!reply.ok) return show(checked, reply);
  const { text, version } = await reply.json();
  [area.value, form.elements.namedItem("version").value] = [text, version];
  saved = area.value;
  for (const control of form.querySelectorAll("[data-needs-text]")) control.disabled = false;
  draw();
  check();
}

load().catch(() => tell(checked, NO_APP));
