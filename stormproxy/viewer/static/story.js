// One trial as a story, beside its clean run.

const SHOWN_CHARACTERS = 400;

function differenceNote(text) {
  return el("span.difference", el("b", "≠ First difference. "), text);
}

function waterfallRow(call, href, span, difference, repeated) {
  const bar = el(`span.bar.${call.failed ? "bad" : call.kind}`, {
    style: { left: `${(100 * call.start) / span}%`, width: `${(100 * (call.end - call.start)) / span}%` },
  });
  const remarks = [
    call.retries != null && `retries call ${call.retries + 1}`,
    call.effect && `this write ${call.effect}`,
    call.is_late && "made after the answer",
    call.was_refused && "stormproxy had no recorded reply and did not send it, so what follows is not the agent's usual behaviour",
  ].filter(Boolean);
  return el(
    "li",
    el(
      `a.call.${call.faults.length ? "struck" : ""}.${difference == null ? "" : "differs"}`,
      { href, "data-row": true },
      el("span.number", `${call.number + 1}`),
      el("span.clipped", el("b", call.label), " ", el("span.quiet", call.gist)),
      el(`span.got.${call.failed ? "bad" : "quiet"}`, call.failed && sign("bad"), call.got),
      el("span.track", bar),
      el("span.quiet.time", duration(call.end - call.start)),
      call.faults.map((fault) => el("span.effect", faultTag(fault.name), " ", fault.effect)),
      remarks.length > 0 && el("span.effect.quiet", repeated && badge(repeated.shade, "repeats a write"), capitalised(remarks.join("; "))),
      difference && differenceNote(difference),
    ),
  );
}

/** Of a long text only the end is shown at first, since that is where a question or an answer usually is. */
function folded(words) {
  if (!(words.length > 2 * SHOWN_CHARACTERS)) return el("p.speech", words);
  const start = el("details", { "data-key": words.slice(0, 100) }, el("summary", "The start of the text"), el("p.speech", words.slice(0, -SHOWN_CHARACTERS)));
  return [start, el("p.speech", `…${words.slice(-SHOWN_CHARACTERS)}`)];
}

function speech(label, words, note) {
  return el(`div.turn.${note ? "differs" : ""}`, el("p.label", label), folded(words), note && differenceNote(note));
}

/** `run` is `calls` for the trial itself, and `clean` for its clean run. */
function runColumn(story, run, title, span) {
  const isClean = run === "clean";
  const { calls, turns, prompt, answer, ending, error, steps, missing, left_out: leftOut } = isClean ? story.clean : story.run;
  const difference = story.difference ?? {};
  const noteAt = (part) => !isClean && difference.part === part && difference.text;
  function row(call) {
    const differs = call.number === (isClean ? difference.clean_call : difference.call);
    // Where both runs have the call, the trial's side has the words and the clean side only the mark.
    const note = isClean && difference.call != null ? "" : difference.text;
    const repeated = !isClean && story.said.writes.find(({ repeats }) => repeats.includes(call.number));
    return waterfallRow(call, callAddress(story.id, call.number, run), span, differs ? note : null, repeated);
  }
  const parts = (turns.length ? turns : [{ user: prompt, agent: answer }]).map((turn, at, all) => {
    const own = calls.filter((call) => Math.min(call.turn, all.length - 1) === at);
    const isLast = at === all.length - 1;
    return [
      speech("Prompt", turn.user || el("span.quiet", "(empty)"), at === 0 && noteAt("prompt")),
      own.length ? el("ol.waterfall", own.map(row)) : el("p.quiet", missing ? withCode(missing) : "No call reached the proxy."),
      isLast && leftOut > 0 && el("p.quiet", `${plural(leftOut, "more call")} are in the session file.`),
      speech("Answer", turn.agent || el("span.quiet", "(none)"), isLast && noteAt("answer")),
    ];
  });
  const stepShades = { passed: "good", failed: "bad", unknown: "unknown" };
  return el(
    `section.card.run.${isClean ? "clean" : ""}`,
    el("h2", title),
    parts,
    steps.map((step) => el("p", badge(stepShades[step.status], step.status), ` Step ${step.id}: ${step.detail}`)),
    ending && el("p", el("b", ending)),
    error && el("pre", error),
  );
}

function stackFold(frames) {
  const lines = frames.map((frame) => el(frame.library ? "div.quiet" : "div", el("code", frame.text)));
  return frames.length > 0 && el("details", { "data-key": "stack" }, el("summary", "From the outermost call"), lines);
}

function siblingLinks(id) {
  const cell = state.overview.maps.flatMap((map) => map.cells).find(({ trials }) => trials.includes(id));
  const others = new Set(cell?.trials.filter((other) => other !== id).slice(0, 10));
  const link = (trial) => el("div", el("a", { href: address(["trials", trial.id]) }, trial.title), `: ${trial.outcome}`);
  return state.overview.trials.filter((trial) => others.has(trial.id)).map(link);
}

function storyBody(story) {
  const { unit } = state.overview;
  const span = Math.max(0.001, ...[story.run, story.clean].flatMap((run) => run?.calls.map((call) => call.end) ?? []));
  const contrast = entriesOf(story.said).length > 0 && saidAgainstDid(story.said, story.id);
  const finding = state.overview.findings.find(({ trials }) => trials.includes(story.id));
  const sentence = finding?.sentence ?? story.sentence;
  // A finding's place and command are those of its first trial.
  const own = finding?.trials[0] === story.id ? finding : story;
  const held = { true: ["good", "held"], false: ["bad", "broken"], null: ["unknown", "not checked"] };
  const outcome = state.overview.trials.find(({ id }) => id === story.id)?.outcome ?? story.outcome;
  return [
    el(`div.headline.${story.shade}`, el("h1", sentence || story.title), el("p.tags", badge(story.shade, outcome), sentence && el("span.quiet", story.title))),
    contrast && el("section.card", el("h2", "Said against did"), contrast),
    el(
      `div.runs.${story.clean ? "paired" : ""}`,
      runColumn(story, "calls", `This ${unit}`, span),
      story.clean && runColumn(story, "clean", story.difference ? "The clean run" : "The clean run, with the same calls and answer", span),
    ),
    el(
      "section.card",
      el("h2", "The verdict"),
      fields({
        Evidence: story.evidence.map((line) => el("div", line)),
        Where: own.where && el("code", own.where),
        Stack: stackFold(story.stack),
        Fix: story.advice && withCode(story.advice),
        Reproduce: own.command && command(own.command),
        Checks: story.checks.map((check) => el("div", badge(...held[check.held]), ` ${check.name}`)),
        Remarks: story.remarks.map((line) => el("div", line)),
        "Same fault": siblingLinks(story.id),
        Id: el("code", story.id),
        Session: story.session && el("code", story.session),
      }),
    ),
  ];
}

function storyView([, id]) {
  const body = el("div", el("p.quiet", "Loading…"));
  let loading = loadStory(id);
  let isFirst = true;
  async function update() {
    if (!isFirst) loading = loadStory(id);
    try {
      redraw(body, storyBody(await loading));
    } catch (error) {
      if (isFirst) redraw(body, el("h1", "This cannot be shown"), el("p", withCode(error.message)));
    }
    isFirst = false;
  }
  async function openCall(run, position) {
    const story = await loading;
    const numbers = (run === "clean" ? story.clean : story.run)?.calls.map((call) => call.number) ?? [];
    const near = (step) => numbers[numbers.indexOf(position - 1) + step];
    const [previous, next] = [-1, 1].map((step) => near(step) != null && callAddress(id, near(step), run));
    const place = `Call ${position}${run === "clean" ? " of the clean run" : ""}`;
    return callDialog(await loadCall(story, run, position - 1), { place, previous, next });
  }
  const back = el("p.back", el("a", { href: address(["trials"]) }, `← All ${state.overview.unit}s`));
  return { title: id, node: el("div", back, body), update, dialog: ([, , run, position]) => position && openCall(run, Number(position)) };
}
