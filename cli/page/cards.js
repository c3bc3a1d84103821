// From columns to cards with charts.

const MOST_LINES = 16;

/** What the page computes from the report's own statistics. */
const MEANINGS = new Map([
  ["ratio", "the norm of the update over that of the weight"],
  ["rms", "root mean square"],
  ["zero_share", "the share of elements that are zero"],
  ["non_finite", "elements that are NaN or infinite"],
]);

const statisticName = (column, part = "") => `${column.key.slice(column.table.length + 1)} ${part}`.trim();

function lineOf(column, row, part = 0) {
  const tensor = column.axis.labels[row];
  const log = column.grouped && column.name === "ratio";
  return { name: tensor, tensor, series: column.series(row, part), faults: column.faults(row), log };
}

/** The columns of a key in all runs, or in those that have a label. */
function inEveryRun(key, label) {
  const columns = runs.map((run) => run.columns.get(key)).filter(Boolean);
  return columns.filter(({ axis }) => (label === undefined ? !axis : axis?.rows.has(label)));
}

/** A line for each run: of a metric, or of one label in a table. */
function runLines(key, label, part = "") {
  return inEveryRun(key, label).filter(({ parts }) => parts.includes(part)).map((column) => {
    const row = column.axis?.rows.get(label);
    const line = column.axis ? lineOf(column, row, column.parts.indexOf(part)) : { series: column.series() };
    return { ...line, ...styleAt(column.run.index), name: runs.length > 1 ? column.run.name : (label ?? key) };
  });
}

function latestText({ series: { mean, broken, digits, first, last } }) {
  const at = mean.findLastIndex((value, index) => broken[index] || !Number.isNaN(value));
  return at < 0 ? "" : (first[at] < last[at] ? "≈ " : "") + format(mean[at], Math.min(digits, 4));
}

function metricCard(key, height) {
  const lines = runLines(key);
  const latest = lines.slice(0, 3).flatMap((line) => [runs.length > 1 && swatch(line), latestText(line)]);
  return card(key, latest, lineChart(key, () => lines, { height }));
}

/** A line for each block, coloured by depth. A tensor that is alone has a line for each run. */
function familyCard(column, part, { name, members, shown }) {
  if (shown.length === 1) {
    const tensor = column.axis.labels[shown[0]];
    return card(link({ tensor, mark: 0 }, tensor), null, lineChart(tensor, () => runLines(column.key, tensor, part)));
  }
  const colourOf = (row) => `rgb(${along(DEPTH_RAMP, lowerBound(members, row) / (members.length - 1))})`;
  const lines = () => shown.map((row) => ({ ...lineOf(column, row, column.parts.indexOf(part)), colour: colourOf(row) }));
  return card(name, `×${counted(shown.length)}`, lineChart(name, lines));
}

/** A few series are lines, and many are a heat map. Each of `cells` has a `row`, a `part` and a `name`. */
function cellsCard(title, column, cells) {
  const lines = () => cells.map(({ row, part, name }, index) => {
    const line = { ...lineOf(column, row, part), name, ...styleAt(index) };
    return column.axis.families.length > 0 ? line : { ...line, tensor: undefined };
  });
  const aside = runs.length > 1 && column.run.name;
  if (cells.length > MOST_LINES) {
    return card(title, aside, heatMap(title, 170, () => lines().map((row) => ({ name: row.name, rows: [row] }))));
  }
  const legend = cells.map(({ name }, index) => note(swatch(styleAt(index)), name));
  return card(title, aside, lineChart(title, lines), element("div", { className: "legend" }, legend));
}

/** The percentiles of one tensor in one run. */
function fanCard(title, column, tensor) {
  const parts = column.parts.map((name, part) => ({ name, part })).sort((a, b) => a.name - b.name);
  const { colour } = styleAt(column.run.index);
  const lines = () => parts.map(({ name, part }) => ({
    ...lineOf(column, column.axis.rows.get(tensor), part), name: `percentile ${name}`, colour,
  }));
  return card(title, runs.length > 1 && column.run.name, lineChart(title, lines, { fan: true }));
}

/** The frame that each image's slider was moved to. At its end it follows the latest. */
const chosenFrames = new Map();

function imageCard(title, frames) {
  const [picture, when, last] = [element("img", { alt: title }), element("span"), frames.length - 1];
  const show = (index) => {
    picture.src = `data:image/png;base64,${frames[index].png}`;
    when.textContent = `iteration ${counted(frames[index].iteration)}`;
    chosenFrames.set(title, index < last ? index : Infinity);
  };
  const value = Math.min(chosenFrames.get(title) ?? last, last);
  show(value);
  const slider = element("input", { type: "range", max: last, value, ariaLabel: "iteration" });
  slider.oninput = () => show(slider.valueAsNumber);
  return card(title, when, picture, last > 0 && slider);
}
