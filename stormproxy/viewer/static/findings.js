// The first page: the verdict, the findings by risk, and then what fails nothing.

const VERDICTS = { pass: ["good", "Passed"], fail: ["bad", "Failed"], inconclusive: ["unknown", "Inconclusive"] };
const OPEN_FINDINGS = 5;

function headline({ verdict, findings, facts }) {
  const found = findings.length ? plural(findings.length, "finding") : "no findings";
  const [shade, word] = VERDICTS[verdict] ?? [findings.length ? "bad" : "unknown"];
  const title = word ? `${word}: ${found}` : `${capitalised(found)} so far`;
  return el(`div.headline.${shade}`, el("h1", (word || findings.length > 0) && sign(shade), title), el("p.quiet", facts.join(" · ")));
}

function trialLinks(ids, group) {
  const { unit } = state.overview;
  return [
    el("a.button", { href: address(["trials", ids[0]]), "data-row": true }, `See the ${unit}`),
    ids.length > 1 && el("a", { href: address(["trials"], { group }) }, `All ${plural(ids.length, unit)}`),
  ];
}

function findingCard(finding, group, isOpen) {
  const [trial] = finding.trials;
  const contrast = entriesOf(finding.said).some(({ shade }) => shade === "bad") && saidAgainstDid(finding.said, trial);
  const summary = el(
    "summary",
    el("h2", finding.sentence),
    el("span.tags", badge(finding.reason ? "unknown" : "bad", finding.outcome), finding.risk !== "benign" && el("span.risk", `${finding.risk} risk`), el("span.quiet", finding.recurrence)),
  );
  const where = finding.where && [el("code", finding.where), finding.callers.map((caller) => el("div.quiet", "called from ", el("code", caller)))];
  return el(
    `details.card.finding.${finding.reason ? "accepted" : ""}`,
    { open: isOpen, id: group, "data-key": `${group} ${finding.sentence}` },
    summary,
    contrast,
    fields({
      Accepted: finding.reason,
      Where: where,
      When: finding.when,
      Prompt: finding.prompt,
      Evidence: finding.evidence.map((line) => el("div", line)),
      Answer: !contrast && finding.said.answer.map((segment) => segment.text).join(""),
      Fix: finding.advice && withCode(finding.advice),
      Reproduce: finding.command && command(finding.command),
    }),
    el("p.actions", trialLinks(finding.trials, group), el("a", { href: address(["findings", group]) }, "Link to this finding")),
  );
}

function noticeSection({ title, meaning, items }) {
  const { unit } = state.overview;
  const item = ({ text, trials }, at) => {
    const href = trials.length > 1 ? address(["trials"], { group: `${title}-${at + 1}` }) : address(["trials", trials[0]]);
    return el("li", text, " ", trials.length > 0 && el("a", { href }, plural(trials.length, unit)));
  };
  const left = items.length - PAGE_ROWS;
  return el(
    "details.card",
    { "data-key": title, open: items.length <= 3 },
    el("summary", el("h2", `${title} (${items.length})`), el("span.quiet", meaning)),
    el("ul.notices", items.slice(0, PAGE_ROWS).map(item), left > 0 && el("li", `${left} more are in the results.`)),
  );
}

/** The trials of a finding or a notice, by a name such as `2` or `Advisories-1`. */
function groupNamed(name) {
  const { findings, accepted, notices } = state.overview;
  const [, kind, number] = name.match(/^(?:(\w+)-)?(\d+)$/) ?? [];
  const list = !kind ? findings : kind === "accepted" ? accepted : notices.find(({ title }) => title === kind)?.items;
  return list?.[number - 1];
}

function withoutFindings({ verdict, trials, unit, kind }) {
  if (kind === "session" && !trials.length) {
    return emptyState("No conversation was found.", "A conversation needs a call to a model. The Calls page lists all that was recorded.");
  }
  const failed = trials.filter(({ shade }) => shade === "bad").length;
  if (failed) return emptyState(`${plural(failed, unit)} failed, and none has been confirmed.`, "A failure becomes a finding once it has happened again. The Trials page shows them all.");
  if (!verdict) return emptyState("Nothing that is shown has failed.", "A finding appears here as soon as it is known.");
  if (verdict === "pass") return emptyState(`No ${unit} failed.`, "The Details page says what was tested, and what was not.");
  return null;
}

function findingsView([, chosen]) {
  const node = el("div");
  function update() {
    const { overview } = state;
    const aborted = overview.game_day?.abort_reason;
    redraw(
      node,
      headline(overview),
      aborted && el("p.banner.bad", sign("bad"), `The game day was aborted: ${aborted}`),
      overview.gaps.map((gap) => el("p.banner.unknown", sign("unknown"), el("span", withCode(gap)))),
      overview.findings.map((finding, at) => findingCard(finding, `${at + 1}`, at < OPEN_FINDINGS)),
      !overview.findings.length && withoutFindings(overview),
      overview.accepted.map((finding, at) => findingCard(finding, `accepted-${at + 1}`, false)),
      overview.notices.map(noticeSection),
    );
  }
  function shown() {
    const card = chosen && document.getElementById(chosen);
    if (!card?.matches(".finding")) return;
    card.open = true;
    card.scrollIntoView();
    card.firstChild.focus();
  }
  return { title: "Findings", node, update, shown };
}
