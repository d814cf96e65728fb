// A running proxy: the rules in force, a form that applies a profile, and the latest conversations and faults.

const LATEST_ROWS = 15;
const DURATIONS = [["30s", "30 seconds"], ["1m", "1 minute"], ["5m", "5 minutes"], ["15m", "15 minutes"], ["1h", "1 hour"]];

/** Sends an order to the proxy, and says at the top of the page how it went. */
async function order(method, body, done) {
  try {
    state.proxy = await request("faults", {}, { method, body: body && JSON.stringify(body) });
    announce("good", done);
  } catch (error) {
    announce("bad", `That was not done. ${error.message}`);
  }
  refresh();
}

function stopButton() {
  return el("button.stop", { onclick: () => order("DELETE", null, "Every fault has been stopped, and the requests that were held are released.") }, "Stop all faults");
}

function rulesInForce({ profiles, rules, seconds_left: left, reload_errors: errors, trials, gameday }) {
  const until = gameday ? "for this stage of the game day" : left == null ? "until they are stopped" : `for ${duration(Math.max(1, Math.round(left)))} more`;
  const rows = rules.map((rule) => [rule.rule, faultTag(rule.fault), rule.matched.toLocaleString("en"), rule.delivered.toLocaleString("en")]);
  return [
    profiles.length ? el("p", el("b", profiles.join(", ")), `, ${until}.`) : el("p", "None. Traffic passes untouched."),
    rows.length > 0 && table("Rules in force", ["Rule", "Fault", "Matched", "Delivered"], rows),
    trials.length > 0 && el("p", `A run or a hunt is using this proxy, with rules of its own, for ${plural(trials.length, "trial")}.`),
    errors.map((error) => el("p.banner.unknown", sign("unknown"), `An edit was not loaded: ${error}`)),
  ];
}

function applyForm(choices) {
  const meaning = el("p.quiet");
  const explain = () => (meaning.textContent = choices[profile.value]);
  const profile = el("select", { name: "profile", onchange: explain }, Object.keys(choices).map((name) => el("option", name)));
  const time = el("select", { name: "for" }, DURATIONS.map(([value, text]) => el("option", { value, selected: value === "1m" }, text)));
  function apply(event) {
    event.preventDefault();
    order("PUT", { profile: profile.value, for: time.value }, `${profile.value} was applied for ${time.selectedOptions[0].text}.`);
  }
  explain();
  const controls = el("div.filters", el("label", "Profile ", profile), el("label", "For ", time), el("button.primary", "Apply"));
  return el("form", { onsubmit: apply }, controls, meaning, el("p.quiet", "It replaces the rules in force for all traffic, and they come back afterwards."));
}

function waitingForTraffic({ session, exchanges }) {
  if (!session) return emptyState("The proxy is not recording.", "Start it without `--no-record` to see its conversations here.");
  if (exchanges) return emptyState("No conversation yet.", "A conversation needs a call to a model. The Calls page lists all traffic.");
  return emptyState("No traffic has reached the proxy.", 'Run `eval "$(stormproxy env)"` in the agent\'s shell, and start the agent. If still nothing comes, run `stormproxy doctor`.');
}

function liveView() {
  const [tiles, game, rules, form, conversations, faults] = Array.from({ length: 6 }, () => el("div"));
  const tile = (label, figure, href) => el("div.card.tile", el("p.label", label), el("p.figure", href ? el("a", { href, "aria-label": `${figure} ${label}` }, `${figure}`) : figure.toLocaleString("en")));
  const body = el(
    "div",
    tiles,
    game,
    el("div.runs.paired", el("section.card", el("h2", "Rules in force"), rules), el("section.card", el("h2", "Apply a profile"), form)),
    el("div.runs.paired.narrow", el("section.card", el("h2", "Latest conversations"), conversations), el("section.card", el("h2", "Latest faults"), faults)),
    el("p.quiet", withCode("Only the latest traffic is kept here, and findings go with it. `stormproxy audit` judges all of a proxy's sessions.")),
  );
  const absent = el("div");
  async function update() {
    const { proxy, overview } = state;
    body.hidden = !proxy || Boolean(proxy.error);
    redraw(absent, body.hidden && (proxy ? emptyState("The proxy cannot be reached.", `${proxy.error} This page keeps trying.`) : el("p.quiet", "Asking the proxy…")));
    if (body.hidden) return;
    if (!form.firstChild) form.append(applyForm(proxy.choices));
    redraw(tiles, el("div.tiles", tile("Findings", overview.findings.length, address(["findings"])), tile("Calls", proxy.exchanges), tile("Open requests", proxy.open), tile("Faults delivered", proxy.faults)));
    redraw(game, proxy.gameday && [el("h2", "Game day"), gameDayBody(proxy.gameday)]);
    redraw(rules, rulesInForce(proxy));
    const latest = overview.trials.slice(-LATEST_ROWS).reverse();
    redraw(conversations, latest.length ? el("ul.rows", latest.map(trialRow)) : waitingForTraffic(proxy));
    const struck = await request("exchanges", { only: "faults", most: LATEST_ROWS }).catch(() => null);
    const rows = struck?.rows.map((row) => exchangeRow(row, row.conversation ? address(["trials", row.conversation]) : address(["calls", row.key])));
    if (rows) redraw(faults, rows.length ? el("ul.rows", rows) : emptyState("No fault has been recorded.", "Apply a profile, and each call that it strikes appears here."));
  }
  return { title: "Live", node: el("div", el("h1", "Live"), absent, body), update, followsProxy: true };
}
