// A list of rows that open, with filters. The address holds its whole state, and the page only ever shows the address.
const PAGE = 40;
const data = JSON.parse(document.getElementById("data").textContent);

function searchable(text) {
  return text.toLowerCase().replace(/\s+/g, " ").trim();
}

// The values of these filters belong to one task.
function followsTask(name) {
  return name === "family" || name.startsWith("about-");
}

function moveTo(target) {
  if (!target.matches("summary")) target.tabIndex = -1;
  target.focus({ preventScroll: true });
  target.scrollIntoView();
}

// Each row has a `key`, an `id`, perhaps a `name`, the `values` that each filter finds it by, and a `title`.
// It may have `blamed`: those of its values that its failure counts against.
// `source` gives `words()` for all rows, `body(row)`, the `always` offered values of a filter, and the hints.
function showList(rows, source) {
  const [section, form, list, more, count, hint, clear] = ["transcripts", "filters", "rows", "more", "count", "hint", "clear"].map(
    (id) => document.getElementById(id),
  );
  const selects = [...form.querySelectorAll("select")];
  const filters = selects.map((select) => select.name);
  const made = new Map();
  let state, words;

  // An address that was typed may give only the start of a key, such as an id, or the name that the author gave it.
  function openKeys() {
    const rowFor = (key) =>
      rows.find((row) => row.key === key || (key && row.name === key)) ?? rows.find((row) => row.key.startsWith(`${key}/`));
    return state.getAll("open").map((key) => rowFor(key)?.key ?? key);
  }

  function entry(row) {
    if (!made.has(row.key)) {
      const details = element("details", "row", element("summary", "", ...row.title(), " ", element("code", "", row.name || row.id)));
      details.firstChild.addEventListener("click", (event) => {
        event.preventDefault();
        const others = openKeys().filter((key) => key !== row.key);
        go({ open: details.open ? others : [...others, row.key] });
      });
      made.set(row.key, details);
    }
    return made.get(row.key);
  }

  async function setOpen(row, open) {
    const details = entry(row);
    details.open = open;
    if (open && !details.dataset.filled) {
      details.dataset.filled = "yes";
      details.append(element("div", "body", ...(await source.body(row))));
    }
  }

  // The address is read once, since there may be 50,000 rows.
  function fitting(names, among = rows) {
    const chosen = names.map((name) => [name, state.get(name)]).filter(([, value]) => value);
    return among.filter((row) => chosen.every(([name, value]) => row.values[name]?.includes(value)));
  }

  // Under a filter for a tool or a tag, the rows that count against it come first.
  function failuresFirst(matching) {
    const isBlamed = (row) => filters.some((name) => row.blamed?.[name]?.includes(state.get(name)));
    return [...matching.filter(isBlamed), ...matching.filter((row) => !isBlamed(row))];
  }

  function offer(select) {
    const { name } = select;
    const found = new Set();
    for (const row of followsTask(name) ? fitting(["task"]) : rows) {
      for (const value of row.values[name] ?? []) found.add(value);
    }
    const values = new Set([...(source.always[name] ?? []), ...[...found].sort(), state.get(name) ?? ""]);
    values.delete("");
    const wanted = ["", ...values];
    if (wanted.join("\n") !== [...select.options].map((option) => option.value).join("\n") || !select.length) {
      select.replaceChildren(...wanted.map((value) => new Option(value || "all", value)));
    }
    select.value = state.get(name) ?? "";
  }

  function hintFor(matching, text, open) {
    const absent = open.find((key) => !rows.some((row) => row.key === key));
    const id = absent?.replace(/^([0-9a-f]{16})\/.*/s, "$1") ?? (/^[0-9a-f]{8,16}$/.test(text) && !matching.length ? text : null);
    if (id && (absent || !rows.some((row) => row.id.includes(id)))) return source.lacks(id);
    if (!matching.length) return rows.length ? `Nothing matches. Clear the filters to see every row.${source.unlisted ?? ""}` : source.none;
    return "";
  }

  async function show() {
    const own = (state = new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : ""));
    const text = searchable(state.get("text") ?? "");
    const open = openKeys();
    selects.forEach(offer);
    if (form.elements.text.value !== (state.get("text") ?? "")) form.elements.text.value = state.get("text") ?? "";
    const texts = text && (await (words ??= source.words()));
    if (own !== state) return; // a later change has overtaken this one
    const searched = text ? rows.filter((_, at) => texts[at].includes(text)) : rows;
    const matching = failuresFirst(fitting(filters, searched));
    const limit = Math.max(PAGE, Number(state.get("shown")) || 0);
    const shown = matching.filter((row, at) => at < limit || open.includes(row.key));
    const entries = shown.map(entry);
    // Rows that stay are left in place, or the keyboard would lose its place.
    const staying = new Set(entries);
    [...list.children].filter((child) => !staying.has(child)).forEach((child) => child.remove());
    let next = list.firstChild;
    for (const each of entries) {
      if (each === next) next = next.nextSibling;
      else list.insertBefore(each, next);
    }
    count.textContent = `${matching.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")}`;
    hint.textContent = hintFor(matching, text, open);
    more.hidden = shown.length === matching.length;
    await Promise.all(shown.map((row) => setOpen(row, open.includes(row.key))));
  }

  // Filtering and opening rows add nothing to the history, so Back leaves the list in one step.
  function go(changes) {
    const next = new URLSearchParams(state);
    for (const [name, values] of Object.entries(changes)) {
      next.delete(name);
      for (const value of [values].flat().filter(Boolean)) next.append(name, value);
    }
    const address = `#${next.toString().replaceAll("%2F", "/")}`;
    // Browsers limit how often the history may change, and a fragment can always be set.
    try {
      history.replaceState(null, "", address);
    } catch {
      location.replace(address);
    }
    return show();
  }

  // To the transcript that the address opens, or else to the list that it filters.
  function arrive() {
    const opened = made.get(openKeys().at(-1));
    if (opened?.isConnected) moveTo(opened.firstChild);
    else if (location.hash.includes("=")) moveTo(section);
  }

  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", ({ target: { name, value } }) => {
    const isLeftBehind = (filter) => followsTask(filter) && !fitting([filter]).some((row) => row.values.task.includes(value));
    const cleared = name === "task" ? filters.filter(isLeftBehind).map((filter) => [filter, ""]) : [];
    go({ [name]: value, shown: "", ...Object.fromEntries(cleared) });
  });
  clear.addEventListener("click", () => go(Object.fromEntries([...filters, "text", "shown"].map((name) => [name, ""]))));
  more.addEventListener("click", async () => {
    const before = new Set(list.children);
    await go({ shown: Math.max(PAGE, Number(state.get("shown")) || 0) + PAGE });
    ([...list.children].find((child) => !before.has(child)) ?? list.lastChild).firstChild.focus();
  });
  document.addEventListener("click", async (event) => {
    const address = event.target.closest("a")?.getAttribute("href");
    if (!address?.startsWith("#") || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    if (!address.includes("=")) return moveTo(document.getElementById(address.slice(1)));
    history.pushState(null, "", address);
    await show();
    arrive();
  });
  addEventListener("popstate", async () => {
    await show();
    if (state.has("open")) arrive();
  });
  addEventListener("pageshow", (event) => event.persisted && show());
  show().then(arrive);
}
