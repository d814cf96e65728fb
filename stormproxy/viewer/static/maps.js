// The maps of calls and prompts against faults. Each cell opens the worst of its trials.

function mapTable(map, most) {
  const heading = ([name, remark]) => [name, remark && el("div.quiet", remark)];
  const rows = map.rows.slice(0, most).map((row) => [heading(row), ...map.columns.map(() => "")]);
  for (const cell of map.cells.filter(({ row }) => row < most)) {
    const link = el(`a.cell.${cell.shade}`, { href: address(["trials", cell.trials[0]]), "data-row": true }, sign(cell.shade), cell.outcome, cell.share && el("small", ` ${cell.share}`));
    rows[cell.row][cell.column + 1] = link;
  }
  return table(map.title, ["", ...map.columns.map(heading)], rows, "map");
}

function mapsView() {
  const node = el("div");
  let most = PAGE_ROWS;
  function update() {
    const { maps } = state.overview;
    const section = (map) => el("section.card", el("h2", map.title), mapTable(map, most), moreButton(map.rows.length - most, () => update((most += PAGE_ROWS))));
    redraw(
      node,
      el("h1", "Map"),
      maps.length
        ? [el("p.quiet", "Each cell opens the worst of its trials. An empty cell was not tried, or the fault does not apply there."), maps.map(section)]
        : emptyState("No fault or mutation has been tried.", "`stormproxy hunt` tries every fault at every call."),
    );
  }
  return { title: "Map", node, update };
}
