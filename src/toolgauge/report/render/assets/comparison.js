function unpacked(text) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = characters.charCodeAt(at); // `Uint8Array.from` is much slower
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function sharedLength(first, second, same) {
  let at = 0;
  while (at < first.length && at < second.length && same(first[at], second[at])) at++;
  return at;
}

// The first line that differs is marked from the word at which it does.
function fromParting([line, ...rest], [other]) {
  if (!line) return [];
  const [role, text] = line;
  const shared = other?.[0] === role ? sharedLength(text, other[1], Object.is) : 0;
  const start = text.slice(0, shared).search(/[\p{L}\p{N}\p{Cs}]{0,40}$/u);
  return [[role, [text.slice(0, start), text.slice(start)]], ...rest];
}

// What both sides share is given once, and the rest in two columns.
function sideBySide(row, lines, endings = [[], []]) {
  const shared = sharedLength(...lines, (a, b) => a[0] === b[0] && a[1] === b[1]);
  const rests = lines.map((own) => own.slice(shared));
  const parts = rests.some((rest) => rest.length);
  const known = lines.every((own) => own.length); // a side with no transcript cannot be said to differ
  const column = (name, at) =>
    element("div", "side", element("h4", "", name), labelled(known ? fromParting(rests[at], rests[1 - at]) : rests[at]), ...endings[at]);
  return [
    labelled(lines[0].slice(0, shared)),
    ...(parts && known ? [element("p", "parting", "They part here")] : []),
    ...(parts || endings[0].length ? [element("div", "sides", ...row.names.map(column))] : []),
  ];
}

function pairOf(row, pair) {
  // A side is null where the baseline lacks the turn. Excerpts have no opening, and only the one turn.
  const whole = Boolean(pair[1].opening);
  const absent = { lines: [], tags: [], expected: "", verdict: "not asked", reason: "", reward: null };
  const turns = pair[1].turns.map((_, number) => {
    const both = pair.map((side) => side?.turns[number] ?? absent);
    const told = both.findLast((turn) => turn.verdict !== "success" && turn.expected !== "") ?? both[0];
    const results = [badge(both[0].verdict), " → ", badge(both[1].verdict)];
    return element(
      "div",
      "turn",
      whole ? turnHeading(number, pair[1].turns.length, ...results) : element("h3", "", `Turn ${row.turn + 1} `, ...results),
      ...sideBySide(row, both.map((turn) => turn.lines), both.map((turn) => [score(turn)])),
      told.expected && element("div", "judged", titled("Expected", told.expected)),
    );
  });
  const opening = whole ? sideBySide(row, pair.map((side) => (side ?? pair[1]).opening)) : [];
  return [element("p", "note", linkTo(row.key)), ...opening, ...turns];
}

unpacked(data.rows).then((listed) => {
  const several = new Set(listed.map(([, run]) => run)).size > 1;
  const flips = listed.map(([baseline, run, task, mode, family, id, ownName, turn, now, change, step, reason], at) => {
    const name = `${several ? `${run}: ` : ""}${task} / ${family} / ${mode}${turn ? `, turn ${turn + 1}` : ""}`;
    const failed = !["success", "unjudged"].includes(step);
    const outcome = failed ? `${now[0] === "better" && !change ? "failed" : "fails"} at ${step}: ${reason}` : "";
    const why = [change, now[0] === "better" && change ? "" : outcome].filter(Boolean).join(", ") || reason;
    const direction = now.find((each) => ["worse", "better"].includes(each)) ?? now[0];
    return {
      at,
      id,
      name: ownName,
      turn,
      key: `${id}/${mode}/${direction}/${run}${turn ? `/${turn}` : ""}`,
      names: [baseline, run],
      heading: `${now.join(" ")} ${name} ${why} ${id} ${ownName}`,
      values: { run: [run], task: [task], mode: [mode], family: [family], direction: now, outcome: failed ? [step] : [] },
      title: () => [badge(now[0]), " ", element("span", "", name), " ", element("small", "", why)],
    };
  });
  showList(flips, {
    always: { direction: ["worse", "better"] },
    async words() {
      const texts = [];
      for (const chunk of data.chunks) {
        for (const pair of await unpacked(chunk)) {
          texts.push(searchable([flips[texts.length].heading, ...pair.filter(Boolean).map(wordsOf)].join(" ")));
        }
      }
      return texts;
    },
    body: async (row) => pairOf(row, (await unpacked(data.chunks[Math.floor(row.at / data.perChunk)]))[row.at % data.perChunk]),
    lacks: (id) =>
      flips.some((row) => [row.id, row.name].includes(id))
        ? `This page has no such pair of transcripts for ${id}. Search for the id to see those that it has.`
        : `${id} is not among these flipped examples. To read any example, run: toolgauge show RUN ${id}`,
    none: "No turn changed.",
  });
});
