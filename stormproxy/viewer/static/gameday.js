// A game day's stages, each with its failure rate.

const STAGE_STATES = { finished: ["good", "done"], running: ["unknown", "under way"], aborted: ["bad", "aborted"], not_run: ["", "not begun"] };

function groupFigures(group) {
  const rate = group.calls ? group.failed / group.calls : 0;
  const facts = [
    `${group.failed.toLocaleString("en")} of ${plural(group.calls, "call")} failed`,
    `${group.faulted.toLocaleString("en")} met a fault`,
    group.p95_ms != null && `p50 ${duration(group.p50_ms / 1000)}, p95 ${duration(group.p95_ms / 1000)}`,
    group.conversations != null && `${group.failed_conversations} of ${plural(group.conversations, "conversation")} failed the audit`,
  ];
  return el(
    "div.group",
    el("p.label", `Failure rate, ${group.name === "all" ? "all users" : group.name}`),
    el("p.figure", group.calls ? `${Number((100 * rate).toFixed(1))}%` : "No calls"),
    el("div.track", el("span.bar.bad", { style: { width: `${100 * rate}%`, minWidth: 0 } })),
    el("ul.facts.quiet", facts.filter(Boolean).map((fact) => el("li", fact))),
  );
}

function stageCard(stage, at) {
  const [shade, word] = STAGE_STATES[stage.status];
  const isPartial = stage.status === "running" || stage.status === "aborted";
  const clock = `${isPartial ? `${duration(Math.max(1, Math.round(stage.seconds)))} of ` : ""}${duration(stage.planned_seconds)}`;
  return el(
    `li.card.stage.${stage.status}`,
    el("p.title", `${at + 1}. ${stage.name}`),
    el("p.tags", stage.status === "aborted" ? badge(shade, word) : el("span.risk", word), el("span.quiet", clock), stage.profiles.map(faultTag)),
    stage.status !== "not_run" && stage.groups.map(groupFigures),
  );
}

function gameDayBody(game) {
  return [
    game.abort_reason && el("p.banner.bad", sign("bad"), `It was aborted: ${game.abort_reason}`),
    game.scope && el("p.quiet", `Scope: ${game.scope}`),
    el("ol.tiles", game.stages.map(stageCard)),
    game.remarks.map((line) => el("p.quiet.remark", withCode(line))),
  ];
}

function gameDayView() {
  const node = el("div");
  function update() {
    const game = state.overview.game_day;
    redraw(node, el("h1", "Game day"), game ? gameDayBody(game) : emptyState("There is no game day here.", "`stormproxy gameday PLAN` runs one."));
  }
  return { title: "Game day", node, update };
}
