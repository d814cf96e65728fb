"use strict";
const { trials, texts } = JSON.parse(document.getElementById("data").textContent);
const [list, search, shade, more, all, count] = ["list", "search", "shade", "more", "all", "count"].map((id) =>
  document.getElementById(id),
);
const PAGE = 100;
const ORDER = { bad: 0, unknown: 1, good: 2 };
let chosen = null;
let waiting = [];

// `append` makes text nodes of strings, so nothing here is ever parsed as markup.
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function callRow(call, span) {
  const bar = element("span", `bar ${call.faults.length ? "bad" : call.backend}`);
  bar.style.left = `${(100 * call.at) / span}%`;
  bar.style.width = `${(100 * (call.end - call.at)) / span}%`;
  const summary = element(
    "summary", "",
    element("span", "", texts[call.label]),
    element("span", "track", bar),
    element("span", "quiet", `${call.result} · ${Math.round(1000 * (call.end - call.at))} ms`),
    ...call.faults.map((fault) => element("span", "effect bad", `⚡ ${texts[fault]}`)),
  );
  const panes = call.panes.map(([title, text]) =>
    element("div", "", element("div", "quiet", texts[title]), element("pre", "", texts[text])),
  );
  const row = element("details", "call", summary, element("div", "panes", ...panes));
  row.open = call.faults.length > 0;
  return row;
}

function trialBody(trial) {
  const calls = trial.calls ?? [];
  const span = Math.max(trial.seconds, ...calls.map((call) => call.end), 0.001) * 1.01;
  const rows = calls.map((call) => callRow(call, span));
  if (trial.calls === null) rows.push(trial.session ? "The session file was not found." : "`stormproxy show` lists its calls.");
  else if (trial.count > calls.length) rows.push(`${trial.count - calls.length} more are in the session.`);
  else if (!calls.length) rows.push("None reached the proxy.");
  const fields = {
    Prompt: [element("pre", "", texts[trial.prompt] || "(empty)")],
    Calls: rows,
    Answer: [element("pre", "", texts[trial.answer] || "(none)")],
    Evidence: trial.evidence.map((line) => element("div", "", texts[line])),
    Ledger: trial.ledger.map((line) => element("div", "", texts[line])),
    Session: [element("code", "", trial.session)],
  };
  const filled = Object.entries(fields).filter(([, nodes]) => nodes.length);
  return element("dl", "", ...filled.flatMap(([name, nodes]) => [element("dt", "", name), element("dd", "", ...nodes)]));
}

function trialRow(trial) {
  const summary = element(
    "summary", "",
    element("span", `badge ${trial.shade}`, trial.outcome),
    element("span", "", trial.id, " ", element("span", "quiet", trial.tags.join(", "))),
    element("span", "quiet", texts[trial.prompt].slice(0, 200)),
    element("span", "quiet", `${trial.seconds.toFixed(2)} s`),
  );
  const row = element("details", "trial", summary);
  row.addEventListener("toggle", () => row.append(trialBody(trial)), { once: true });
  return row;
}

function showMore() {
  list.append(...waiting.splice(0, PAGE).map(trialRow));
  more.hidden = !waiting.length;
}

function showTrials() {
  const words = search.value.toLowerCase().split(/\s+/);
  waiting = (chosen ?? trials).filter((trial) => {
    const text = [trial.id, trial.outcome, ...trial.tags, texts[trial.prompt]].join(" ").toLowerCase();
    return (!shade.value || trial.shade === shade.value) && words.every((word) => text.includes(word));
  });
  waiting.sort((first, second) => ORDER[first.shade] - ORDER[second.shade]);
  count.textContent = `${waiting.length} of ${trials.length}, failures first`;
  all.hidden = !chosen;
  list.replaceChildren();
  showMore();
}

function choose(positions) {
  chosen = positions?.map((position) => trials[position]) ?? null;
  search.value = shade.value = "";
  showTrials();
  if (chosen) list.firstChild.open = true;
  document.getElementById("trials").scrollIntoView();
}

for (const button of document.querySelectorAll("[data-trials]")) {
  button.addEventListener("click", () => choose(button.dataset.trials.trim().split(" ")));
}
all.addEventListener("click", () => choose(null));
more.addEventListener("click", showMore);
search.addEventListener("input", showTrials);
shade.addEventListener("change", showTrials);
showTrials();
