// Comforts only. Every page works without this script.
"use strict";

// Updates the progress in place, since reloading would lose the keyboard's focus.
async function follow(card) {
  const stage = card.querySelector("#stage");
  let text;
  try {
    const reply = await fetch(card.dataset.follow, { redirect: "manual" });
    if (reply.status >= 500) throw new Error(reply.statusText);
    // Signed out, or the audit is gone: the page itself says which.
    const progress = reply.ok ? await reply.json() : { finished: true };
    if (progress.finished) return location.reload();
    card.querySelector("progress").value = progress.percent;
    card.querySelector("#percent").textContent = `${progress.percent}%`;
    text = progress.stage;
  } catch {
    text = "The server does not answer. Trying again";
  }
  // A screen reader announces every write, changed or not.
  if (stage.textContent !== text) stage.textContent = text;
  setTimeout(follow, 1000, card);
}

document.querySelectorAll("[data-follow]").forEach(follow);

for (const form of document.querySelectorAll("form[data-sending]")) {
  const status = form.querySelector("[role=status]");
  form.addEventListener("submit", () => (status.textContent = form.dataset.sending));
  addEventListener("pageshow", () => (status.textContent = ""));

  // An upload and a stored file exclude each other, so the last one chosen clears the other.
  form.addEventListener("change", ({ target }) => {
    const choices = target.closest(".file")?.querySelectorAll("select, [type=file]") ?? [];
    if (target.value && [...choices].includes(target)) {
      for (const other of choices) if (other !== target) other.value = "";
    }
  });
}
