// A conversation is a success only if all of its turns are.
function outcomesOf({ turns }) {
  const verdicts = turns.map((turn) => turn.verdict);
  const others = verdicts.filter((verdict) => verdict !== "success");
  const failure = others.some((verdict) => data.steps.includes(verdict)) ? ["failure"] : [];
  return [...(others.length ? others : ["success"]), ...failure, ...turns.flatMap((turn) => turn.tags)];
}

// Joins the turns' `labels` or `blamed`, each of which holds the values of several filters.
function joinLabels(labelsOfTurns) {
  const joined = {};
  for (const [filter, values] of labelsOfTurns.flatMap(Object.entries)) {
    joined[filter] = [...(joined[filter] ?? []), ...values];
  }
  return joined;
}

function titleOf({ task, family, tool_mode, repeat, turns }) {
  const told = turns.find((turn) => turn.verdict !== "success") ?? turns[0];
  const results = turns.map((turn, at) => `turn ${at + 1}: ${turn.verdict}`).join(", ");
  const name = `${task} / ${family} / ${tool_mode}${repeat ? ` / repeat ${repeat}` : ""}`;
  return { verdict: told.verdict, name, reason: turns.length > 1 ? `${results}. ${told.reason}` : told.reason };
}

function turnOf(turn, number, turns) {
  const metrics = Object.entries(turn.metrics).map(([name, value]) => `${name}=${Number(value.toPrecision(4))}`);
  const sides = element("div", "sides", titled("Expected", turn.expected), titled("Actual", turn.actual));
  const result = element("div", "judged", score(turn), ...wrongValues(turn), sides, element("small", "", metrics.join(", ")));
  return element("div", "turn", turnHeading(number, turns.length, badge(turn.verdict)), labelled(turn.lines), result);
}

const episodes = data.transcripts.map((transcript) => ({
  transcript,
  id: transcript.example_id,
  name: transcript.name,
  key: `${transcript.example_id}/${transcript.tool_mode}/${transcript.repeat}`,
  values: {
    task: [transcript.task],
    mode: [transcript.tool_mode],
    family: [transcript.family],
    outcome: outcomesOf(transcript),
    ...joinLabels(transcript.turns.map((turn) => turn.labels)),
  },
  blamed: joinLabels(transcript.turns.map((turn) => turn.blamed)),
  title() {
    const { verdict, name, reason } = titleOf(transcript);
    return [badge(verdict), " ", element("span", "", name), " ", element("small", "", reason)];
  },
}));

showList(episodes, {
  always: { outcome: ["success", "failure", ...data.steps] },
  words: () =>
    episodes.map(({ id, name, transcript }) =>
      searchable([...Object.values(titleOf(transcript)), id, name, wordsOf(transcript)].join(" ")),
    ),
  body: ({ key, transcript }) => [
    element("p", "note", `Seed ${transcript.seed}, repeat ${transcript.repeat}. `, linkTo(key)),
    labelled(transcript.opening),
    ...transcript.turns.map(turnOf),
  ],
  lacks: (id) =>
    episodes.length < data.episodes
      ? `${id} is not in this page's sample. To read any example, run: toolgauge show RUN ${id}`
      : `This run has no such transcript of ${id}.`,
  unlisted: episodes.length < data.episodes ? " This page has only a sample. To read any example, run: toolgauge show RUN ID" : "",
  none: "This run has no transcript.",
});
