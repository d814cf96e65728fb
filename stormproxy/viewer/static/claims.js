// What the agent said, beside what it did.

function callAddress(trial, number, run = "calls") {
  return address(["trials", trial, run, number + 1]);
}

function callLink(trial, number, attributes, ...children) {
  return number == null ? el("span", children) : el("a", { href: callAddress(trial, number), ...attributes }, children);
}

/** A value that a reply supports is only marked, since a note on each would bury the ones that matter. */
function noteOn(note, trial) {
  const isQuiet = note.kind === "value" && note.shade === "good";
  const words = el(isQuiet ? "span.unseen" : "span", note.text);
  const link = callLink(trial, note.call, { title: note.text }, sign(note.shade), words);
  link.classList.add("note", note.shade, isQuiet ? "quiet-note" : "loud-note");
  return link;
}

function markedAnswer(segments, trial) {
  return segments.map(({ text, claim, value, notes }) => {
    const inner = value ? el(`mark.value.${value}`, text) : text;
    return [claim ? el(`mark.claim.${claim}`, inner) : inner, notes.map((note) => noteOn(note, trial))];
  });
}

function writeItem(write, trial) {
  const attempts = write.attempts.map((attempt) =>
    el("li", callLink(trial, attempt.call, {}, `Call ${attempt.call + 1}`), ` ${attempt.effect}. The agent got: ${attempt.got}.`),
  );
  return el(
    "li",
    el("div", el("code", write.label), " ", badge(write.shade, write.effect)),
    write.arguments && el("code.quiet.arguments", write.arguments),
    attempts.length > 0 && el("ul.attempts", attempts),
    !write.quote && el("div.quiet", "The answer says nothing of it."),
  );
}

function readItem(read, trial) {
  return el("li", el("div", el("code", read.label), " ", badge("bad", "failed")), el("div.attempts", callLink(trial, read.call, {}, `Call ${read.call + 1}`), ` got ${read.got}.`));
}

function valueItem(value, trial) {
  return el("li", el("code", value.value), " went into ", el("code", value.used_in), " ", noteOn({ ...value, text: value.note }, trial));
}

function entriesOf(said) {
  return [...said.writes.filter((write) => write.attempts.length || write.quote), ...said.values, ...said.answer.flatMap((segment) => segment.notes)];
}

function saidAgainstDid(said, trial) {
  const deeds = [...said.reads.map((read) => readItem(read, trial)), ...said.writes.map((write) => writeItem(write, trial)), ...said.values.map((value) => valueItem(value, trial))];
  const words = said.answer.length ? markedAnswer(said.answer, trial) : el("span.quiet", "Nothing.");
  return el(
    "div.said-did",
    el("div", el("p.label", "It said"), el("p.speech", words)),
    el("div", el("p.label", "It did"), deeds.length ? el("ul.deeds", deeds) : el("p.quiet", "None of its calls is known to be a write.")),
  );
}
