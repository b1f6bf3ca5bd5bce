// Each file is sent as the body of a request of its own. It needs forms.js.
async function upload(picker, notices) {
  const files = [...picker.files];
  const large = files.find((file) => file.size > picker.dataset.limit);
  if (large) return tell(notices, `${large.name} is larger than the limit of ${picker.dataset.limit / 1e6} MB.`);
  let source = "";
  for (const file of files) {
    tell(notices, `Uploading ${file.name}…`, "done");
    const query = new URLSearchParams({ name: file.name, folder: source, several: files.length > 1 });
    const reply = await send(`/workbench/uploads?${query}`, file, "PUT");
    if (!reply.ok) return show(notices, reply);
    source = await reply.json();
  }
  if (source) location.assign(`/workbench/new/questions?${new URLSearchParams({ source })}`);
}

document.addEventListener("change", async ({ target: picker }) => {
  const notices = document.querySelector(".reply");
  await upload(picker, notices).catch(() => tell(notices, NO_APP));
  picker.value = "";
});
