"use strict";
// A term shows its meaning beside itself when it is pressed, since a phone and a keyboard cannot hover.
const meaning = document.getElementById("meaning");
let explained = null;

function explain(term) {
  explained?.setAttribute("aria-expanded", "false");
  explained = term === explained ? null : term;
  meaning.hidden = !explained;
  if (!explained) return;
  term.setAttribute("aria-expanded", "true");
  meaning.textContent = term.title;
  const place = term.getBoundingClientRect();
  const furthest = document.documentElement.clientWidth - meaning.offsetWidth - 8;
  meaning.style.left = `${Math.max(8, Math.min(place.left, furthest)) + scrollX}px`;
  meaning.style.top = `${place.bottom + scrollY + 4}px`;
}

document.addEventListener("click", (event) => explain(event.target.closest(".term")));
document.addEventListener("keydown", (event) => ["Escape", "Tab"].includes(event.key) && explain(null));
