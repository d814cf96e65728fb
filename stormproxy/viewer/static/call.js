// One call, opened: what each side sent, against what the other got.

const SPEAKERS = { system: "System", user: "User", model: "Model", tool_call: "Tool call", tool_result: "Tool result", body: "Body" };

/** The text, with the part marked that lies between the start and the end that it shares with the other. */
function markedAgainst(text, other) {
  if (other === undefined || other === text) return text;
  const most = Math.min(text.length, other.length);
  let [start, end] = [0, 0];
  while (start < most && text[start] === other[start]) start++;
  while (end < most - start && text.at(-1 - end) === other.at(-1 - end)) end++;
  // The mark takes in whole words, which also keeps it from splitting an emoji.
  while (start > 0 && /\S/.test(text[start - 1]) && start < text.length - end) start--;
  while (end > 0 && /\S/.test(text.at(-end)) && start < text.length - end) end--;
  const changed = text.slice(start, text.length - end);
  return [text.slice(0, start), changed && el("mark.changed", changed), text.slice(text.length - end)];
}

function sideOf(side, other) {
  const messages = side.messages.map(({ kind, name, text }, at) =>
    el(`div.message.${kind}`, el("p.label", SPEAKERS[kind], name && [": ", el("code", name)]), el("pre", markedAgainst(text, other?.messages[at]?.text))),
  );
  return el(
    "section.side",
    el("h3", side.title),
    side.status && el("p.status", markedAgainst(side.status, other?.status)),
    messages,
    side.note ? el("p.quiet", side.note) : !messages.length && el("p.quiet", "No body."),
    side.raw && el("details", el("summary", "Raw bytes"), el("pre.raw", side.raw.head, "\n\n", side.raw.body)),
  );
}

function sides(pair) {
  return el(`div.sides.${pair.length > 1 ? "paired" : ""}`, pair.map((side, at) => sideOf(side, pair[1 - at])));
}

function callDialog(call, { place, previous, next } = {}) {
  const step = (href, text) => href && el("a.button.plain", { href }, text);
  return {
    title: place ? `${place}: ${call.label}` : call.label,
    actions: [step(previous, "← Previous"), step(next, "Next →"), step(call.conversation && address(["trials", call.conversation]), "See its conversation")],
    body: [
      el("p.quiet", call.facts.join(" · ")),
      call.faults.map((fault) => el("p.banner.struck", faultTag(fault.name), fault.effect)),
      sides(call.replies),
      sides(call.requests),
    ],
  };
}
