// The page's parts. Names from a report only ever become text nodes.

const runs = JSON.parse(document.getElementById("data").textContent);
const tables = runs.flatMap((run) => run.tables.map((table) => ({ run, ...table })));
const choices = { filter: "", log: false, table: Math.max(tables.findIndex((table) => table.groups.data), 0), sparsity: "grad" };
const GROUPS = { data: "weights", output: "outputs", grad: "gradients", update: "updates" };

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

const unpacked = new Map();
function floats(text) {
  if (!unpacked.has(text)) {
    unpacked.set(text, new Float32Array(Uint8Array.from(atob(text), (byte) => byte.charCodeAt(0)).buffer));
  }
  return unpacked.get(text);
}

const matches = (name) => name.toLowerCase().includes(choices.filter);

function card(title, note, ...children) {
  const aside = typeof note === "string" ? element("span", { className: "note" }, note) : note;
  const heading = element("div", { className: "title" }, element("h3", {}, title), aside);
  return element("div", { className: "card" }, heading, ...children);
}

function choose(name, value) {
  choices[name] = value;
  render();
}

function select(name, options) {
  const items = options.map(([value, text]) => new Option(text, value, false, value === choices[name]));
  const onchange = (event) => choose(name, options[event.target.selectedIndex][0]);
  return options.length > 1 && element("select", { onchange, ariaLabel: name }, ...items);
}

function section(title, explanation, control, layout, cards) {
  if (cards.length === 0) return null;
  const heading = element("div", { className: "heading" }, element("h2", {}, title), element("p", {}, explanation), control);
  const body = element("div", { className: layout });
  cards.forEach((one) => body.append(one));
  return element("section", { id: title.toLowerCase().replace(" ", "-") }, heading, body);
}

function runCard(run, index) {
  const facts = [
    run.iteration && `${run.iteration.toLocaleString("en")} iterations`,
    run["main/epoch"] && `${format(run["main/epoch"], 3)} epochs`,
    run["main/elapsed_time"] && `${format(run["main/elapsed_time"], 3)} s`,
    new Map(run.attributes).get("device"),
  ];
  const rows = run.attributes.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]);
  const summary = element("summary", {}, facts.filter(Boolean).join(" · ") || "No rows yet");
  const made = card(run.name, null, element("details", {}, summary, element("dl", {}, ...rows)));
  made.classList.add("run");
  made.style.borderLeftColor = COLOURS[index % COLOURS.length];
  made.style.borderLeftStyle = ["solid", "dashed", "dotted"][Math.floor(index / COLOURS.length)];
  return made;
}

/** A card for each run and rule, with the evidence of its first tensor. */
function findings() {
  const cards = runs.flatMap((run) => {
    const shown = run.findings.filter(({ rule, tensor }) => matches(rule) || matches(tensor));
    return [...new Set(shown.map(({ rule }) => rule))].map((rule) => {
      const [first, ...others] = shown.filter((finding) => finding.rule === rule);
      const line = ({ tensor, evidence }) => element("p", {}, element("b", {}, tensor), ` ${evidence}`);
      const more = others.length > 0 && element("details", {}, element("summary", {}, `${others.length} more`), ...others.map(line));
      const made = card(runs.length > 1 ? `${run.name}: ${rule}` : rule, `from iteration ${first.iteration.toLocaleString("en")}`,
        line(first), more, element("p", { className: "note" }, first.advice));
      made.classList.add("finding");
      return made;
    });
  });
  return section("Findings", "", null, "grid", cards);
}

function curves() {
  const byKey = new Map();
  runs.forEach((run, style) => {
    for (const { key, x, y } of run.curves.filter((curve) => matches(curve.key))) {
      byKey.set(key, [...(byKey.get(key) ?? []), { name: run.name, style, x: floats(x), y: floats(y) }]);
    }
  });
  const rank = (key) => (/loss|accuracy/.test(key) ? 0 : 1);
  const cards = [...byKey].sort(([a], [b]) => rank(a) - rank(b)).map(([key, lines]) =>
    card(key, lines.slice(0, 3).map((line) => format(line.y.at(-1))).join(" · "), lineChart(key, lines, choices.log)));
  const box = element("input", { type: "checkbox", checked: choices.log, onchange: () => choose("log", !choices.log) });
  return section("Curves", "By iteration. Long series keep the extremes of each stretch.",
    element("label", {}, box, " Log scale"), "grid", cards);
}

/** The parameters that pass the filter, each with a function from packed values to its own. */
function parametersOf(table) {
  const length = table.x.length;
  const all = table.parameters.map((name, index) => ({
    name,
    size: table.sizes?.[index],
    own: (text) => text && floats(text).subarray(index * length, (index + 1) * length),
  }));
  return all.filter(({ name }) => matches(name));
}

function heatCards(table, group, statistic, perElement, options) {
  if (!group?.[statistic]) return [];
  const rows = parametersOf(table).map(({ name, size, own }) => {
    const sizes = own(group.size);
    const values = own(group[statistic]).map((value, index) => perElement(value, sizes?.[index] ?? size ?? 1));
    return { name, values, broken: own(group.broken) };
  });
  return rows.length > 0 ? [element("div", { className: "card" }, heatMap(statistic, table.x, rows, options))] : [];
}

function gradientSize(table, picker) {
  const cards = heatCards(table, table.groups.grad, "l2", (norm, size) => norm / Math.sqrt(size), {});
  return section("Gradient size", "Root mean square of each gradient. Grey marks zero, and red NaN or Inf.", picker(), "stack", cards);
}

function sparsity(table) {
  const groups = Object.entries(GROUPS).filter(([key]) => table.groups[key]?.zeros);
  const group = table.groups[groups.some(([key]) => key === choices.sparsity) ? choices.sparsity : groups[0]?.[0]];
  const options = { range: [0, 100], show: (value) => `${format(value, 3)}%` };
  const cards = heatCards(table, group, "zeros", (zeros, size) => (100 * zeros) / size, options);
  return section("Sparsity", "The share of elements that are exactly zero.", select("sparsity", groups), "stack", cards);
}

function distributions(table, picker) {
  const groups = Object.keys(GROUPS).filter((key) => table.groups[key]?.lower);
  const cards = groups.length === 0 ? [] : parametersOf(table).map(({ name, size, own }) => {
    const reported = (key) => own(table.groups[key].lower[0].values).some((value) => !Number.isNaN(value));
    const fans = groups.filter(reported).map((key) => {
      const group = table.groups[key];
      const edge = ({ percentile, values }) => ({ percentile, values: own(values) });
      const fan = { lower: group.lower.map(edge), upper: group.upper.map(edge).reverse(),
        min: own(group.min), max: own(group.max), broken: own(group.broken) };
      const chart = fanChart(`${name} ${GROUPS[key]}`, table.x, fan, COLOURS[Object.keys(GROUPS).indexOf(key)]);
      return element("div", {}, element("div", { className: "note" }, GROUPS[key]), chart);
    });
    const broken = groups.some((key) => own(table.groups[key].broken)?.some((count) => count > 0));
    const note = broken ? element("span", { className: "note alarm" }, "NaN or Inf") : size && `${size.toLocaleString("en")} values`;
    return card(name, note, element("div", { className: "fans" }, ...fans));
  });
  const { lower = [], upper = [] } = table.groups[groups[0]] ?? {};
  const percentiles = [...new Set([...lower, ...upper].map((edge) => edge.percentile))].join(", ");
  return section("Distributions", `Percentiles ${percentiles}, between the minimum and the maximum.`, picker(), "grid wide", cards);
}

function images() {
  const cards = runs.flatMap((run) => run.images.filter(({ key }) => matches(key)).map(({ key, frames }) => {
    const picture = element("img", { alt: key });
    const note = element("span", { className: "note" });
    const show = (index) => {
      picture.src = `data:image/png;base64,${frames[index].png}`;
      note.textContent = `iteration ${frames[index].iteration}`;
    };
    const last = frames.length - 1;
    show(last);
    const slider = element("input", { type: "range", max: last, value: last, ariaLabel: "iteration", oninput: () => show(slider.value) });
    return card(runs.length > 1 ? `${run.name}: ${key}` : key, note, picture, last > 0 && slider);
  }));
  return section("Images", "", null, "grid", cards);
}

function render() {
  forgetCharts();
  const table = tables[choices.table];
  const picker = () => select("table", tables.map(({ run, name }, index) => [index, `${run.name}: ${name}`]));
  const layers = table ? [gradientSize(table, picker), distributions(table, picker), sparsity(table)] : [];
  const sections = [findings(), curves(), ...layers, images()].filter(Boolean);
  const nothing = element("p", { className: "note" }, choices.filter ? "No name matches the filter." : "There is nothing to draw yet.");
  document.getElementById("sections").replaceChildren(...(sections.length > 0 ? sections : [nothing]));
  const links = sections.map((one) => element("a", { href: `#${one.id}` }, one.querySelector("h2").textContent));
  document.querySelector("nav").replaceChildren(...links);
}

document.title = `${runs.map((run) => run.name).join(", ")} · Spotter`;
document.getElementById("runs").append(...runs.map(runCard));
document.getElementById("filter").oninput = (event) => choose("filter", event.target.value.trim().toLowerCase());
render();
