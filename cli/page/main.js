// The controls, and the start.

/** Leaves a list alone if it has not changed, as the reader may have it open. */
function offer(select, children, value) {
  const fresh = element("select", {}, children);
  if (fresh.innerHTML !== select.innerHTML) select.replaceChildren(...fresh.children);
  if (select.value !== value) select.value = value;
}

function offerStatistics() {
  const columns = allColumns();
  const groups = new Map();
  for (const column of columns.filter(isPickable).sort((a, b) => b.weight - a.weight)) {
    if (!groups.has(column.table)) groups.set(column.table, element("optgroup", { label: column.table }));
    for (const part of column.parts) {
      const text = statisticName(column, part) + (column.name === "ratio" && column.grouped ? " (update to weight)" : "");
      groups.get(column.table).append(new Option(text, JSON.stringify([column.key, part])));
    }
  }
  const picked = pickedColumn(columns);
  if (picked) offer(byId("statistic"), [...groups.values()], JSON.stringify([picked.key, pickedPart(picked)]));
}

function showControls() {
  for (const name of ["filter", "smoothing", "order"]) {
    if (byId(name).value !== String(view[name])) byId(name).value = view[name];
  }
  byId("log").checked = view.log;
  const zoomed = view.zoom[0] < view.zoom[1];
  [byId("hint").hidden, byId("unzoom").hidden] = [zoomed, !zoomed];
  if (zoomed) byId("unzoom").textContent = `Iterations ${view.zoom.map(counted).join("–")} · Reset zoom`;
  byId("run").hidden = runs.length < 2;
  offer(byId("run"), runs.map(({ name, index }) => new Option(name, index)), String(view.run));
  offerStatistics();
}

function listenToControls() {
  byId("filter").oninput = ({ target }) => choose({ filter: target.value });
  byId("smoothing").oninput = ({ target }) => choose({ smoothing: target.valueAsNumber });
  byId("log").onchange = ({ target }) => choose({ log: target.checked });
  byId("unzoom").onclick = () => choose({ zoom: [] });
  byId("run").onchange = ({ target }) => choose({ run: Number(target.value) });
  byId("order").onchange = ({ target }) => choose({ order: target.value });
  byId("statistic").onchange = ({ target }) => {
    const [statistic, part] = JSON.parse(target.value);
    choose({ statistic, part });
  };
  addEventListener("keydown", ({ key }) => key === "Escape" && view.tensor && closeDrawer());
  addEventListener("hashchange", () => choose(viewInAddress()));
  addEventListener("resize", repaint);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", repaint);
}

function showRuns(stamp, text) {
  runs = readRuns(text);
  document.title = `${runs.map((run) => run.name).join(", ")} · Spotter`;
  byId("live").hidden = !stamp;
  showControls();
  render();
}

if (askedSince === null) {
  showRuns(STAMP, byId("data").textContent);
  listenToControls();
  listenToPointer();
  if (STAMP) follow(STAMP, showRuns);
} else {
  answer({ stamp: STAMP, text: byId("data").textContent });
}
