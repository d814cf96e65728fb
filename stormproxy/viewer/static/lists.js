// The lists of trials and of calls, with their search and filters. The filters are part of the address.

const SHADE_ORDER = { bad: 0, unknown: 1, fair: 2, good: 3 };

function filterBar(page, query, changed, placeholder, choices) {
  function set(name, value) {
    query[name] = value;
    history.replaceState(null, "", address([page], query));
    changed();
  }
  const search = el("input", { type: "search", id: "search", placeholder, "aria-label": "Search", value: query.q, oninput: () => set("q", search.value) });
  const selects = Object.entries(choices).map(([name, [label, options]]) =>
    el(
      "select",
      { "aria-label": label, onchange: ({ target }) => set(name, target.value) },
      options.map(([value, text]) => el("option", { value, selected: value === (query[name] ?? "") }, text)),
    ),
  );
  return el("div.filters", { role: "search" }, search, selects);
}

function trialRow(trial) {
  const isConversation = state.overview.unit === "conversation";
  return el(
    "li",
    el(
      "a.row.trial",
      { href: address(["trials", trial.id]), "data-row": true },
      badge(trial.shade, trial.outcome),
      el("span.words", isConversation ? trial.prompt || "(no prompt)" : trial.title, isConversation && trial.faults.map(faultTag), trial.tags.map((tag) => el("span.risk", tag))),
      el("span.quiet.clipped", isConversation ? trial.answer : trial.prompt),
      el("span.quiet.count", plural(trial.calls, "call")),
    ),
  );
}

function matchingTrials({ q = "", result, fault, group, order }) {
  const words = q.toLowerCase().split(/\s+/);
  const chosen = group && new Set(groupNamed(group)?.trials);
  const found = state.overview.trials.filter((trial) => {
    trial.text ??= [trial.id, trial.title, trial.outcome, trial.prompt, trial.answer, ...trial.faults, ...trial.tags].join(" ").toLowerCase();
    const passesFilters = (!result || trial.shade === result) && (!fault || trial.faults.includes(fault));
    return passesFilters && (!chosen || chosen.has(trial.id)) && words.every((word) => trial.text.includes(word));
  });
  return order === "newest" ? found.reverse() : found.sort((first, second) => SHADE_ORDER[first.shade] - SHADE_ORDER[second.shade]);
}

function trialsView(_, query) {
  const { unit, trials } = state.overview;
  const [count, list] = [el("p.quiet", { role: "status", id: "count" }), el("div")];
  let most = PAGE_ROWS;
  function update() {
    const [found, all] = [matchingTrials(query), state.overview.trials.length];
    count.textContent = `${found.length.toLocaleString("en")} of ${plural(all, unit)}`;
    const advice = all ? "Change the search or the filters." : `Each ${unit} appears here as it ends.`;
    redraw(
      list,
      found.length ? el("ul.rows", found.slice(0, most).map(trialRow)) : emptyState(`There is no such ${unit}.`, advice),
      moreButton(found.length - most, () => update((most += 2 * PAGE_ROWS))),
    );
  }
  const faults = [...new Set([...trials.flatMap((trial) => trial.faults), query.fault])].filter(Boolean).sort();
  const filters = filterBar("trials", query, () => update((most = PAGE_ROWS)), "Search prompts, answers and faults", {
    result: ["Result", [["", "Any result"], ["bad", "Failed"], ["unknown", "Unverified or inconclusive"], ["fair", "Degraded or accepted"], ["good", "Passed"]]],
    fault: ["Fault", [["", "Any fault"], ...faults.map((name) => [name, name])]],
    order: ["Order", [["", "Failures first"], ["newest", "Newest first"]]],
  });
  const group = query.group && groupNamed(query.group);
  const narrowed = query.group && el("p.banner", el("span", `Only those of: ${group?.sentence ?? group?.text ?? "a finding that is gone."} `, el("a", { href: address(["trials"]) }, "Show all")));
  const title = `${capitalised(unit)}s`;
  return { title, node: el("div", el("h1", title), narrowed, filters, count, list), update };
}

function exchangeRow(row, href) {
  return el(
    "li",
    el(
      "a.row.exchange",
      { href, "data-row": true },
      badge(row.failed ? "bad" : "good", row.got),
      el("span.words", row.label, row.faults.map(faultTag)),
      el("span.quiet", `#${row.id} at ${row.time.slice(11, 19)} UTC`),
      el("span.quiet.count", duration(row.milliseconds / 1000)),
    ),
  );
}

function callsView(_, query) {
  const [count, list] = [el("p.quiet", { role: "status", id: "count" }, "Loading…"), el("div")];
  let [most, latest] = [PAGE_ROWS, 0];
  async function update() {
    const mine = ++latest;
    const found = await request("exchanges", { q: query.q ?? "", only: query.only ?? "", most }).catch(() => null);
    if (!found || mine !== latest) return;
    const all = state.overview.exchanges;
    count.textContent = `${found.count.toLocaleString("en")} of ${plural(all, "call")}, newest first`;
    const rows = found.rows.map((row) => exchangeRow(row, address(["calls", row.key], query)));
    redraw(
      list,
      rows.length ? el("ul.rows", rows) : emptyState("There is no such call.", all ? "Change the search or the filter." : "Each call appears here as it ends."),
      moreButton(found.count - rows.length, () => update((most += 2 * PAGE_ROWS))),
    );
  }
  const filters = filterBar("calls", query, () => update((most = PAGE_ROWS)), "Search paths, statuses and faults", {
    only: ["Show", [["", "All calls"], ["failed", "Failed calls"], ["faults", "Calls with a fault"]]],
  });
  const dialog = ([, key]) => key && request("exchange", { key }).then((call) => callDialog(call));
  return { title: "Calls", node: el("div", el("h1", "Calls"), filters, count, list), update, dialog };
}
