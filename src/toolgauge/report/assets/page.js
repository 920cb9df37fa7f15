"use strict";
const PAGE = 40;
const episodes = JSON.parse(document.getElementById("data").textContent);
const [form, list, more, count] = ["filters", "episodes", "more", "count"].map((id) => document.getElementById(id));
const selects = [...form.querySelectorAll("select")];
let matching = [];

// Text goes in through textContent alone, so no reply is ever read as markup.
function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function valuesOf(episode, name) {
  return name === "verdict" ? episode.turns.map((turn) => turn.verdict) : [episode[name]];
}

function entry(episode) {
  const told = episode.turns.find((turn) => turn.verdict !== "success") ?? episode.turns[0];
  const summary = element("summary");
  summary.append(
    element("b", told.verdict, `verdict ${told.verdict}`),
    element("span", `${episode.task} / ${episode.family} / ${episode.tool_mode}`),
    element("small", told.reason),
  );
  const lines = element("dl");
  const named = ["example", `${episode.example_id}, seed ${episode.seed}, repeat ${episode.repeat}`];
  const turns = episode.turns.flatMap((turn) => turn.lines);
  for (const [role, text] of [named, ["system", episode.system], ...turns, ["key", episode.key]]) {
    lines.append(element("dt", role), element("dd", text, role));
  }
  const details = element("details");
  details.append(summary, lines);
  return details;
}

function showMore() {
  const shown = list.children.length;
  list.append(...matching.slice(shown, shown + PAGE).map(entry));
  more.hidden = list.children.length === matching.length;
}

function filter() {
  const text = form.elements.text.value.toLowerCase();
  matching = episodes.filter(
    (episode) =>
      episode.text.includes(text) &&
      selects.every((select) => !select.value || valuesOf(episode, select.name).includes(select.value)),
  );
  count.textContent = `${matching.length} of ${episodes.length}`;
  list.replaceChildren();
  showMore();
}

for (const episode of episodes) {
  const lines = episode.turns.flatMap((turn) => turn.lines.map(([, text]) => text));
  episode.text = [episode.example_id, ...lines].join("\n").toLowerCase();
}
for (const select of selects) {
  const values = new Set(episodes.flatMap((episode) => valuesOf(episode, select.name)));
  select.append(...[...values].sort().map((value) => new Option(value, value)));
}
form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
more.addEventListener("click", showMore);
filter();
