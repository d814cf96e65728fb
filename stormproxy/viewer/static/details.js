// Scores, coverage and costs.

function detailsView() {
  const node = el("div");
  let most = PAGE_ROWS;
  function update() {
    const { scores, remarks, tables } = state.overview;
    const tile = ([label, share, words]) => el("div.card.tile", el("p.label", label), el("p.figure", share), el("p.quiet", words));
    const fold = ({ title, headings, rows }) =>
      el(
        "details.card",
        { "data-key": title, open: title === "Contract" },
        el("summary", el("h2", title)),
        table(title, headings, rows.slice(0, most)),
        moreButton(rows.length - most, () => update((most += 5 * PAGE_ROWS))),
      );
    redraw(
      node,
      el("h1", "Details"),
      el("div.tiles", scores.map(tile)),
      remarks.length > 0 && el("section.card", el("h2", "What was covered"), el("ul.notices", remarks.map((line) => el("li", withCode(line))))),
      tables.map(fold),
      !(scores.length || remarks.length) && emptyState("There are no figures.", "Scores, coverage and costs appear here once something has been judged."),
    );
  }
  return { title: "Details", node, update };
}
