// The drawer: everything about one tensor, with the runs overlaid.

function lastValue(columns, name, tensor) {
  const column = columns.find((one) => one.name === name && one.key === `${one.table}/${name}`);
  return column?.series(column.axis.rows.get(tensor)).mean.findLast(Number.isFinite);
}

function tensorEntries(columns, tensor, picked) {
  const isZero = ({ key }) => runLines(key, tensor).every(({ series }) => !series.high.some(Boolean));
  const rank = (column) => {
    if (column.key === picked?.key) return 200;
    if (column.name === "percentiles") return 10;
    if (column.name === "non_finite") return isZero(column) ? 0 : 100;
    return column.name === "zero_share" && isZero(column) ? 0 : column.weight;
  };
  const ranked = columns.filter((column) => !column.constant).map((column) => ({ column, rank: rank(column) }));
  return ranked.sort((a, b) => b.rank - a.rank).flatMap(({ column: { key, name, parts } }) => {
    if (parts.length === 1) {
      return [{ name: key, make: () => card(key, parts[0], lineChart(`${tensor} ${key}`, () => runLines(key, tensor, parts[0]))) }];
    }
    return inEveryRun(key, tensor).map((column) => {
      const cells = column.parts.map((label, part) => ({ row: column.axis.rows.get(tensor), part, name: label }));
      const make = () => (name === "percentiles" ? fanCard(key, column, tensor) : cellsCard(key, column, cells.reverse()));
      return { name: key, make };
    });
  });
}

function drawerContents(all, picked) {
  const { tensor } = view;
  const columns = all.map(({ key }) => inEveryRun(key, tensor)[0]).filter(Boolean);
  const entries = tensorEntries(columns, tensor, picked);
  // A finding may be about a metric, and name it without "main/".
  for (const key of [tensor, `main/${tensor}`].filter((name) => inEveryRun(name).length > 0)) {
    entries.push({ name: key, make: () => metricCard(key) });
  }
  const size = lastValue(columns, "size", tensor);
  const facts = [size >= 0 && `${format(size, 6)} elements`, lastValue(columns, "frozen", tensor) === 1 && "frozen",
    view.mark > 0 && `iteration ${counted(view.mark)} is marked`];
  const legend = runs.length > 1 && runs.map((run) => note(swatch(styleAt(run.index)), run.name));
  const close = element("button", { onclick: closeDrawer }, "Close");
  return [
    element("div", { className: "controls" }, element("h2", {}, tensor), note(facts.filter(Boolean).join(" · ")), legend, close),
    entries.length > 0 ? grid("Tensor", entries, 8) : note("The page holds no values under this name."),
  ];
}

const closeDrawer = () => choose({ tensor: "", mark: 0 });
