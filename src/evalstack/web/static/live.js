// Parts of a page that are fetched after it, and fetched again while work goes on.
// A part that holds `data-again` is asked for once more; one that holds `data-go` sends the browser there.
const AGAIN_MS = 1000;

// Only what differs is replaced, so that a button keeps its focus, and a click on it is not lost half-way.
function update(shown, fresh) {
  const [old, next] = [[...shown.childNodes], [...fresh.childNodes]];
  next.forEach((node, at) => {
    if (!old[at]) shown.append(node);
    else if (node.hasChildNodes() && old[at].cloneNode().isEqualNode(node.cloneNode())) update(old[at], node);
    else if (!old[at].isEqualNode(node)) old[at].replaceWith(node);
  });
  old.slice(next.length).forEach((node) => node.remove());
}

async function fill(slot) {
  try {
    const reply = await fetch(slot.dataset.part);
    const html = await reply.text();
    if (!reply.ok) return slot.replaceChildren(new DOMParser().parseFromString(html, "text/html").querySelector("main .prose") ?? "");
    if (html !== slot.shown) update(slot, document.createRange().createContextualFragment((slot.shown = html)));
    slot.classList.remove("stale");
  } catch {
    slot.classList.add("stale"); // the app is away, and the work may well go on without it
  }
  const next = slot.querySelector("[data-go]");
  if (next) location.replace(next.dataset.go);
  else if (slot.querySelector("[data-again]")) setTimeout(fill, AGAIN_MS, slot);
}

document.addEventListener("DOMContentLoaded", () => document.querySelectorAll("[data-part]").forEach(fill));
