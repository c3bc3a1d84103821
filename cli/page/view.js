// What the reader has chosen. It is kept in the address, so a reload or a link gives the same view.

let runs = [];

const FIRST_VIEW = {
  filter: "",
  smoothing: 0,
  log: false,
  /** The first and last iteration, or empty for all. */
  zoom: [],
  /** Of the heat map and the charts of tensors: a key, one of its parts, the index of a run, and the order of rows. */
  statistic: "",
  part: "",
  run: 0,
  order: "kind",
  /** The label or key in the drawer, and an iteration that a link led to. */
  tensor: "",
  mark: 0,
  /** The names of the lists that are unfolded. */
  open: [],
};

function viewInAddress() {
  const found = { ...FIRST_VIEW };
  for (const [name, text] of new URLSearchParams(location.hash.slice(1))) {
    try {
      const value = JSON.parse(text);
      if (Object.hasOwn(FIRST_VIEW, name) && value.constructor === FIRST_VIEW[name].constructor) found[name] = value;
    } catch {
      // A link that was cut short keeps its other choices.
    }
  }
  return found;
}

const view = viewInAddress();

function addressOf(choices) {
  const texts = Object.entries(choices).map(([name, value]) => [name, JSON.stringify(value)]);
  return `#${new URLSearchParams(texts.filter(([name, text]) => text !== JSON.stringify(FIRST_VIEW[name])))}`;
}

function remember(changes) {
  Object.assign(view, changes);
  try {
    history.replaceState(null, "", addressOf(view));
  } catch {
    // In a notebook the page has no address.
  }
}

function choose(changes) {
  remember(changes);
  const keepsCharts = Object.keys(changes).every((name) => ["smoothing", "log", "zoom"].includes(name));
  showControls();
  if (keepsCharts) repaint();
  else render();
}

/** Tests for a part of a name, in any case. A filter may hold the shell's *, ? and [0-3], and | between choices. */
function matcher(filter) {
  const plain = filter.trim().toLowerCase();
  const source = plain.replace(/[.+^${}()\\]/g, "\\$&").replace(/\*+/g, ".*").replace(/\?/g, ".");
  let pattern;
  try {
    pattern = new RegExp(source.replaceAll("[!", "[^").replace(/\s*\|\s*/g, "|").replace(/\|$/, ""), "is");
  } catch {
    // A bracket is still open.
  }
  return (name) => name.toLowerCase().includes(plain) || Boolean(pattern?.test(name));
}

const allIterations = () => [Math.min(...runs.map((run) => run.span[0])), Math.max(...runs.map((run) => run.span[1]))];
const shownIterations = () => (view.zoom[0] < view.zoom[1] ? view.zoom : allIterations());

/** The first column of each key, from the chosen run where that has it. */
function allColumns() {
  const found = new Map();
  for (const run of [runs[view.run] ?? runs[0], ...runs]) {
    for (const [key, column] of run.columns) if (!found.has(key)) found.set(key, column);
  }
  return [...found.values()].sort((a, b) => a.key.localeCompare(b.key, "en", { numeric: true }));
}
