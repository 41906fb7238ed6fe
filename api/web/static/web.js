// Comforts only. Every page works without this script.
"use strict";

// Updates the progress in place, since reloading would lose the keyboard's focus.
async function follow(card) {
  const stage = card.querySelector("#stage");
  let text;
  let left = "";
  try {
    const reply = await fetch(card.dataset.follow, { redirect: "manual" });
    if (reply.status >= 500) throw new Error(reply.statusText);
    // Signed out, or the audit is gone: the page itself says which.
    const progress = reply.ok ? await reply.json() : { finished: true };
    if (progress.finished) return location.reload();
    card.querySelector("progress").value = progress.percent;
    card.querySelector("#percent").textContent = `${progress.percent}%`;
    ({ stage: text, left } = progress);
  } catch {
    text = "The server does not answer. Trying again";
  }
  card.querySelector("#left").textContent = left;
  // A screen reader announces every write, changed or not.
  if (stage.textContent !== text) stage.textContent = text;
  setTimeout(follow, 1000, card);
}

document.querySelectorAll("[data-follow]").forEach(follow);

for (const form of document.querySelectorAll("form[data-sending]")) {
  let sentAt = -Infinity;
  const status = form.querySelector("[role=status]");
  form.addEventListener("submit", (event) => {
    // The second half of a double click would store every file again.
    if (event.timeStamp - sentAt < 1000) event.preventDefault();
    sentAt = event.timeStamp;
    status.textContent = form.dataset.sending;
  });
  addEventListener("pageshow", () => (status.textContent = ""));

  // An upload and a stored file exclude each other, so the last one chosen clears the other.
  form.addEventListener("change", ({ target }) => {
    const choices = target.closest(".file")?.querySelectorAll("select, [type=file]") ?? [];
    if (target.value && [...choices].includes(target)) {
      for (const other of choices) if (other !== target) other.value = "";
    }
  });
}

// A browser sends boxes in the order of the page. These are sent in the order of ticking.
for (const list of document.querySelectorAll(".ticks.ordered")) {
  const boxes = [...list.querySelectorAll("input")];
  let ticked = [];
  const renumber = () => {
    ticked = [...new Set([...ticked, ...boxes])].filter((box) => box.checked);
    ticked.forEach((box, place) => (box.parentElement.dataset.place = place + 1));
  };
  list.addEventListener("change", renumber);
  addEventListener("pageshow", renumber);
  list.closest("form").addEventListener("formdata", ({ formData }) => {
    renumber();
    formData.delete(boxes[0].name);
    for (const box of ticked) formData.append(box.name, box.value);
  });
}
