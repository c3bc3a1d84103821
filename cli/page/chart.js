// What all charts share: a canvas that is drawn only while it is near the screen, and the axis of iterations.

const NEAR_SCREEN = 200;
const charts = new Map();
const visibleCharts = new Set();
let theme = {};

const watcher = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    const chart = charts.get(target);
    if (!chart) continue;
    if (isIntersecting && !visibleCharts.has(chart)) paint(chart);
    if (!isIntersecting && visibleCharts.delete(chart)) chart.canvas.width = 0;
  }
}, { rootMargin: `${NEAR_SCREEN}px` });

/**
 * `draw(pen, width, height)` returns the plot: its edges `left`, `right`, `top` and `bottom`, the scale `x` of
 * iterations, and `at(x, y)`, which says what lies under the pointer. See pointer.js.
 */
function makeChart(label, height, draw) {
  const canvas = element("canvas", { width: 0, role: "img", ariaLabel: label });
  const cursor = element("div", { className: "cursor", hidden: true });
  const box = element("div", { className: "chart" }, canvas, cursor);
  box.style.height = `${height}px`;
  charts.set(box, { box, canvas, cursor, draw });
  watcher.observe(box);
  return box;
}

/** Clears a canvas, and sizes it to its place on the page. */
function penFor(canvas) {
  [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, canvas.clientHeight * devicePixelRatio];
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return Object.assign(pen, { font: "11px system-ui, sans-serif", lineJoin: "round", textBaseline: "middle" });
}

function paint(chart) {
  const pen = penFor(chart.canvas);
  chart.plot = chart.draw(pen, chart.canvas.clientWidth, chart.canvas.clientHeight);
  drawIterations(pen, chart.plot);
  visibleCharts.add(chart);
}

/** Draws at once, so that a rebuilt page never shows empty charts. */
function repaint() {
  const style = getComputedStyle(document.documentElement);
  const names = ["ink", "soft", "rule", "card", "alarm"];
  theme = Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`)]));
  const near = [...charts.values()].filter(({ box }) => {
    const { top, bottom, width } = box.getBoundingClientRect();
    return width > 0 && bottom > -NEAR_SCREEN && top < innerHeight + NEAR_SCREEN;
  });
  new Set([...visibleCharts, ...near]).forEach(paint);
  showPointer();
}

function forgetCharts() {
  watcher.disconnect();
  charts.clear();
  visibleCharts.clear();
}

function write(pen, text, x, y, textAlign, fillStyle = theme.soft) {
  Object.assign(pen, { textAlign, fillStyle }).fillText(text, x, y);
}

function makePlot(left, right, top, bottom) {
  return { left, right, top, bottom, x: makeScale(shownIterations(), left, right, { finest: 1, margin: 0.004 }) };
}

function clipTo(pen, { left, right, top, bottom }) {
  pen.beginPath();
  pen.rect(left, top, right - left, bottom - top);
  pen.clip();
}

/** The ticks, a triangle for each cause of findings, and a line where runs part or a link led. */
function drawIterations(pen, { left, right, top, bottom, x }) {
  for (const tick of x.ticks(72)) {
    const text = tick >= 1e6 ? `${tick / 1e6}M` : tick >= 1e4 ? `${tick / 1e3}k` : String(tick);
    write(pen, text, x(tick), bottom + 11, x(tick) > right - 8 ? "right" : "center");
  }
  const isShown = (iteration) => x(iteration) >= left && x(iteration) <= right;
  const rule = (iteration, dashes, label) => {
    if (!isShown(iteration)) return;
    const [at, flip] = [x(iteration), x(iteration) > right - 70];
    Object.assign(pen, { strokeStyle: theme.ink, lineWidth: 1, globalAlpha: 0.6 }).setLineDash(dashes);
    pen.stroke(new Path2D(`M${at} ${top}V${bottom}`));
    pen.globalAlpha = 1;
    if (right - left > 280) write(pen, label, at + (flip ? -7 : 7), top - 5, flip ? "right" : "left", theme.ink);
  };
  const partings = runs.filter((run) => run.parting).map((run) => run.parting.iteration).sort((a, b) => a - b);
  partings.forEach((iteration, index) => rule(iteration, [5, 4], index === 0 && !view.mark ? "runs part" : ""));
  if (view.mark) rule(view.mark, partings.includes(view.mark) ? [5, 4] : [1, 2], counted(view.mark));
  pen.fillStyle = theme.alarm;
  for (const [{ iteration }] of runs.flatMap((run) => run.causes)) {
    if (isShown(iteration)) pen.fill(new Path2D(`M${x(iteration)} ${top}l-4 -7h8z`));
  }
}
