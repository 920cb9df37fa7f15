// Text goes in through append alone, which never reads it as markup.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

// Plain and marked stretches take turns.
function marked(stretches) {
  return stretches.map((text, at) => (at % 2 ? element("mark", "", text) : text));
}

// A long list of tools or a long system prompt would push the conversation off the screen.
function foldedIfLong(role, text) {
  const lines = text.split("\n");
  const isLong = lines.length > 8 || text.length > 1200;
  if (!isLong || !["tools", "system"].includes(role)) return text;
  const caption = role === "tools" ? "Show the tools on offer" : `${lines[0].slice(0, 80)} …`;
  return element("details", "folded", element("summary", "", caption), text);
}

// A line's text is a string, or a list of stretches if part of it is marked.
function labelled(lines) {
  const list = element("dl");
  for (const [role, text] of lines) {
    const content = Array.isArray(text) ? marked(text) : [foldedIfLong(role, text)];
    list.append(element("dt", "", role), element("dd", `said-${role.replace(" ", "-")}`, ...content));
  }
  return list;
}

function badge(verdict, text = verdict) {
  const kind = { success: "good", better: "good", control: "plain", unjudged: "plain", "not asked": "plain" }[verdict] ?? "bad";
  return element("b", `verdict ${kind}`, text);
}

function titled(title, text) {
  return element("div", title.toLowerCase(), element("h4", "", title), element("pre", "", text));
}

// The arguments that the scorer found wrong, each beside what was expected there.
function wrongValues(turn) {
  return (turn.wrong_values ?? []).map(({ argument, expected, actual }) =>
    element("p", "wrong-value", `${argument}: `, element("mark", "", actual), ", in place of ", element("mark", "", expected)),
  );
}

function score(turn) {
  const reward = turn.reward === null ? "" : ` Reward ${turn.reward.toFixed(2)}.`;
  const cutOff = turn.tags.includes("truncated") && turn.verdict !== "truncated" ? " It was also cut off." : "";
  return element("p", "score", badge(turn.verdict), " ", turn.reason, element("small", "", cutOff + reward));
}

function turnHeading(number, count, ...results) {
  return element("h3", "", `Turn ${number + 1} of ${count} `, ...results);
}

function wordsOf(transcript) {
  const ofTurn = (turn) => [...turn.lines.map(([, text]) => text), turn.expected, turn.reason];
  return [...(transcript.opening ?? []).map(([, text]) => text), ...transcript.turns.flatMap(ofTurn)].join(" ");
}

function linkTo(key) {
  const link = element("a", "", "Link to this example");
  link.href = `#open=${encodeURIComponent(key).replaceAll("%2F", "/")}`;
  return link;
}
