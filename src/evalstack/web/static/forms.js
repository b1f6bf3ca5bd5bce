// The workbench's forms are sent without leaving the page, so that a refusal loses nothing that was typed.
const NO_APP = "The app does not answer. Nothing that you typed is lost.";

function send(address, body, method = "POST") {
  return fetch(address, { method, body, headers: { "X-Edit-Token": localStorage.editToken ?? "" } });
}

// `words` is text, or a list of nodes.
function tell(place, words, style = "failed") {
  const notice = Object.assign(document.createElement("p"), { className: `notice prose ${style}` });
  notice.append(...[words].flat());
  place.replaceChildren(notice);
}

// A refusal is a whole page, of which only the message is wanted, or a line from the guard.
async function show(place, reply) {
  const text = await reply.text();
  if (reply.ok || reply.status === 409) return void (place.innerHTML = text);
  const message = new DOMParser().parseFromString(text, "text/html").querySelector("main .prose");
  tell(place, message ? [...message.childNodes] : text);
}

document.addEventListener("submit", async (event) => {
  const [form, button] = [event.target, event.submitter];
  if (!form.matches("[data-sent]")) return;
  event.preventDefault();
  if (button.ariaBusy) return;
  const place = document.getElementById(button.dataset.into) ?? form.querySelector(".reply");
  const body = new URLSearchParams(new FormData(form));
  if (button.name) body.set(button.name, button.value);
  button.ariaBusy = "true";
  try {
    const reply = await send(button.getAttribute("formaction") ?? form.getAttribute("action"), body);
    if (!reply.redirected) await show(place, reply);
    form.dispatchEvent(new CustomEvent("answered", { detail: { place, sent: body, isLeaving: reply.redirected } }));
    if (reply.redirected) location.assign(reply.url);
  } catch {
    tell(place, NO_APP);
  }
  button.ariaBusy = null;
});

// Another column changes what is proposed.
document.addEventListener("change", ({ target }) => {
  if (target.dataset.reload) location.replace(`${target.dataset.reload}?${new URLSearchParams(new FormData(target.form))}`);
});

document.addEventListener("DOMContentLoaded", () => {
  for (const input of document.querySelectorAll("[data-own-zone]")) input.value = Intl.DateTimeFormat().resolvedOptions().timeZone;
});
