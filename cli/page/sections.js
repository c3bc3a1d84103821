// The body of the page: the loss, the heat map, and the grids of charts below them.

/** The first of these that a run has is what the heat map opens on. */
const OPENING_STATISTICS = ["update/ratio", "grad/rms", "output/rms", "grad/l2", "data/rms"];

const isPickable = (column) => column.per_tensor && !column.constant && column.parts.length <= MOST_LINES;

function pickedColumn(columns) {
  const pickable = columns.filter(isPickable);
  const opening = OPENING_STATISTICS.map((end) => pickable.findLast(({ key }) => key.endsWith(`/${end}`)));
  return pickable.find(({ key }) => key === view.statistic) ?? opening.find(Boolean) ?? pickable[0];
}

const pickedPart = (column) => (column.parts.includes(view.part) ? view.part : column.parts[0]);

/** Losses first, then accuracies and norms of the gradient. Keys of equal rank keep their order. */
function metricKeys(columns) {
  const ranks = [/^main\/loss$/, /loss$/, /accuracy|perplexity/, /grad\/total_l2$/, /^main\//, /^/];
  const rank = (key) => ranks.findIndex((pattern) => pattern.test(key));
  return columns.filter(({ axis }) => !axis).map(({ key }) => key).sort((a, b) => rank(a) - rank(b));
}

/** The families that the filter leaves, each with the rows that are `shown`. */
function familiesOf({ axis }, matches) {
  const all = axis.families.map((family) => ({ ...family, shown: family.members.filter((row) => matches(axis.labels[row])) }));
  return all.filter(({ shown }) => shown.length > 0);
}

function layerMap(column, families) {
  if (families.length === 0) return note("No tensor matches the filter.");
  const rows = families.flatMap(({ shown }) => shown).sort((a, b) => a - b);
  const grouped = view.order === "kind" && rows.length > 30;
  const bands = grouped ? families : rows.map((row) => ({ shown: [row] }));
  const wanted = Math.max(Math.min(rows.length * 40, 340), Math.min(bands.length * LABEL_HEIGHT + rows.length / 3, 480));
  const part = column.parts.indexOf(pickedPart(column));
  return heatMap(`Heat map of ${column.key}`, Math.round(wanted) + HEAT_MARGINS.top + HEAT_MARGINS.bottom, () =>
    bands.map(({ name, shown }) => ({
      name: shown.length > 1 ? name : column.axis.labels[shown[0]],
      rows: shown.map((row) => lineOf(column, row, part)),
    })));
}

function tensorSection(column, families) {
  const part = pickedPart(column);
  const ramp = element("i", { className: "ramp" });
  ramp.style.background = `linear-gradient(90deg, ${DEPTH_RAMP.map((stop) => `rgb(${stop})`)})`;
  const meaning = MEANINGS.has(column.name) ? `, ${MEANINGS.get(column.name)}` : "";
  const what = `${column.key} ${part}`.trim() + (runs.length > 1 ? ` in ${column.run.name}` : "");
  const explanation = [`${what}${meaning}. Click a line for more. First block`, ramp, "last"];
  const entries = families.map((family) => ({ name: family.name, make: () => familyCard(column, part, family) }));
  return section("Tensors", explanation, entries, 12);
}

/** Every table but those of statistics, which the heat map's list offers. */
function tableSection(columns, matches) {
  const ofStatistics = new Set(columns.filter((column) => column.per_tensor && column.grouped).map(({ table }) => table));
  const own = columns.filter((column) => column.axis && !(column.per_tensor && ofStatistics.has(column.table)));
  const entries = own.flatMap((column) => {
    const cells = column.axis.labels.flatMap((label, row) => (matches(column.key) || matches(label)
      ? column.parts.map((name, part) => ({ row, part, name: `${label} ${name}`.trim() })) : []));
    return cells.length > 0 ? [{ name: column.key, make: () => cellsCard(column.key, column, cells) }] : [];
  });
  return section("Tables", "", entries, 4);
}

function imageSection(matches) {
  const entries = runs.flatMap((run) => run.images.filter(({ key }) => matches(key)).map(({ key, frames }) => {
    const name = runs.length > 1 ? `${run.name}: ${key}` : key;
    return { name, make: () => imageCard(name, frames) };
  }));
  return section("Images", "", entries, 4);
}

function footnote(columns) {
  const leftOut = [...new Set(runs.flatMap((run) => run.left_out))];
  return element("p", { className: "note" },
    columns.length === 0 && "There is nothing to draw yet. ",
    columns.some(({ rows, buckets }) => buckets < rows) &&
      "Long series are drawn as the mean of each stretch of iterations, shaded between its extremes. ",
    leftOut.length > 0 && `Too large for this page: ${leftOut.join(", ")}. spotter html --include makes room.`);
}

function render() {
  forgetCharts();
  const [columns, matches] = [allColumns(), matcher(view.filter)];
  const picked = pickedColumn(columns);
  const families = picked ? familiesOf(picked, matches) : [];
  const metrics = metricKeys(columns);
  const leading = metrics.splice(0, 2);
  const entries = metrics.filter(matches).map((key) => ({ name: key, make: () => metricCard(key) }));
  const sections = [picked && tensorSection(picked, families), section("Metrics", "", entries, picked ? 4 : 24),
    tableSection(columns, matches), imageSection(matches), footnote(columns)];

  byId("runs").replaceChildren(...runs.map(runSummary));
  byId("findings").replaceChildren(findingsGrid());
  byId("leading").replaceChildren(...leading.map((key) => metricCard(key, leading.length > 1 ? 188 : 300)));
  byId("layers").hidden = !picked;
  byId("heat").replaceChildren(picked ? layerMap(picked, families) : "");
  byId("sections").replaceChildren(...sections.filter(Boolean));
  byId("drawer").hidden = !view.tensor;
  byId("drawer").replaceChildren(...(view.tensor ? drawerContents(columns, picked) : []));
  repaint();
}
