// Charts on canvases. Each is drawn only while it is near the screen, so a page may hold thousands.

// Okabe and Ito's colours, and stops along viridis: both suit every common colour blindness.
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8c8c8c"];
const VIRIDIS = [[68, 1, 84], [65, 68, 135], [42, 120, 142], [34, 168, 132], [122, 209, 81], [253, 231, 37]];

const theme = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

function format(value, digits = 4) {
  if (!Number.isFinite(value) || value === 0) return String(value);
  const size = Math.abs(value);
  if (size < 1e-4 || size >= 1e6) return value.toExponential(digits - 1).replace(/\.?0*e\+?/, "e");
  return String(Number(value.toPrecision(digits)));
}

function shortCount(value) {
  return value >= 1e6 ? `${value / 1e6}M` : value >= 1e4 ? `${value / 1e3}k` : String(value);
}

function extent(arrays, keep = Number.isFinite) {
  let [low, high] = [Infinity, -Infinity];
  for (const values of arrays) {
    for (const value of values) if (keep(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  return low <= high ? [low, high] : [1, 1];
}

/** Maps values to pixels, and knows round values to mark. */
function makeScale([low, high], from, to, { log = false, margin = 0, finest = 0 } = {}) {
  const warp = log ? Math.log10 : (value) => value;
  [low, high] = [warp(low), warp(high)];
  const extra = high > low ? margin * (high - low) : Math.abs(low) / 10 || 1;
  [low, high] = [low - extra, high + extra];
  const scale = (value) => from + ((warp(value) - low) / (high - low)) * (to - from);
  scale.ticks = (spacing) => {
    const count = Math.max(2, Math.abs(to - from) / spacing);
    if (log && high - low >= 2) return roundValues(low, high, count, 1).map((power) => 10 ** power);
    if (!log || high - low < 0.7) return roundValues(log ? 10 ** low : low, log ? 10 ** high : high, count, finest);
    const steps = [0, 1, 2].flatMap((power) => [1, 2, 5].map((factor) => factor * 10 ** (Math.floor(low) + power)));
    return steps.filter((value) => warp(value) >= low && warp(value) <= high);
  };
  return scale;
}

function roundValues(low, high, count, finest) {
  const rough = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(finest, power * ([1, 2, 5].find((factor) => rough < 1.45 * factor * power) ?? 10));
  const values = [];
  for (let index = Math.ceil(low / step); index * step <= high && values.length < 50; index++) values.push(index * step);
  return values;
}

const painters = new Map();
const visible = new Set();
const watcher = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    visible[isIntersecting ? "add" : "delete"](target);
    if (isIntersecting) paint(target);
    else target.width = 0;
  }
}, { rootMargin: "600px" });

function paint(canvas) {
  const [width, height, ratio] = [canvas.clientWidth, canvas.clientHeight, devicePixelRatio];
  [canvas.width, canvas.height] = [width * ratio, height * ratio];
  const pen = canvas.getContext("2d");
  pen.scale(ratio, ratio);
  pen.font = "11px system-ui, sans-serif";
  pen.lineJoin = "round";
  const describe = painters.get(canvas)?.(pen, width, height);
  canvas.onpointermove = (event) => showTip(describe(event.offsetX, event.offsetY), event);
  canvas.onpointerleave = () => showTip("");
}

function forgetCharts() {
  watcher.disconnect();
  painters.clear();
  visible.clear();
}

const repaint = () => visible.forEach(paint);
addEventListener("resize", repaint);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", repaint);

function showTip(text, event) {
  const tip = document.getElementById("tip");
  tip.hidden = !text;
  if (!text) return;
  tip.textContent = text;
  tip.style.left = `${Math.max(4, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${Math.max(4, Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 4))}px`;
}

/** `painter(pen, width, height)` draws, and returns a function from a pointer's position to its tip. */
function makeCanvas(label, height, painter) {
  const canvas = document.createElement("canvas");
  canvas.style.height = `${height}px`;
  canvas.width = 0;
  canvas.setAttribute("role", "img");
  canvas.setAttribute("aria-label", label);
  painters.set(canvas, painter);
  watcher.observe(canvas);
  return canvas;
}

function write(pen, text, x, y, align) {
  Object.assign(pen, { textAlign: align, textBaseline: "middle", fillStyle: theme("soft") });
  pen.fillText(text, x, y);
}

function drawAxes(pen, width, height, xs, ys, log) {
  const x = makeScale(extent(xs), 52, width - 14, { finest: 1 });
  const range = extent(ys, (value) => Number.isFinite(value) && (!log || value > 0));
  const y = makeScale(range, height - 20, 6, { log, margin: 0.04 });
  for (const tick of y.ticks(34)) {
    pen.fillStyle = theme("rule");
    pen.fillRect(52, Math.round(y(tick)), width - 66, 1);
    write(pen, format(tick, 5), 46, y(tick), "right");
  }
  for (const tick of x.ticks(70)) write(pen, shortCount(tick), x(tick), height - 8, "center");
  return [x, y];
}

/** Calls `draw(points)` for each stretch of pixel positions that has no gap. */
function forEachPiece(points, draw) {
  let piece = [];
  for (const point of [...points, [NaN]]) {
    if (point.every(Number.isFinite)) piece.push(point);
    else if (piece.length > 0) draw(piece.splice(0));
  }
}

function drawLine(pen, points, colour, { width = 1.5, dashes = [] } = {}) {
  Object.assign(pen, { strokeStyle: colour, fillStyle: colour, lineWidth: width });
  pen.setLineDash(dashes);
  forEachPiece(points, (piece) => {
    pen.beginPath();
    if (piece.length === 1) pen.arc(...piece[0], 2 * width, 0, 2 * Math.PI);
    else piece.forEach((point) => pen.lineTo(...point));
    pen[piece.length === 1 ? "fill" : "stroke"]();
  });
}

function nearest(values, scale, pixel) {
  const distance = (index) => Math.abs(scale(values[index]) - pixel);
  return values.reduce((best, _, index) => (distance(index) < distance(best) ? index : best), 0);
}

/** `lines` have a name, a style, and the arrays x and y. */
function lineChart(label, lines, log) {
  return makeCanvas(label, 180, (pen, width, height) => {
    const [x, y] = drawAxes(pen, width, height, lines.map((line) => line.x), lines.map((line) => line.y), log);
    for (const line of lines) {
      const dense = line.x.length > width / 2;
      pen.globalAlpha = dense && lines.length > 1 ? 0.8 : 1;
      const dashes = [[], [6, 3], [2, 3]][Math.floor(line.style / COLOURS.length)];
      const points = Array.from(line.x, (value, index) => [x(value), y(line.y[index])]);
      drawLine(pen, points, COLOURS[line.style % COLOURS.length], { width: dense ? 1.2 : 1.8, dashes });
    }
    return (pixel) => lines.map((line) => {
      const index = nearest(line.x, x, pixel);
      return `${line.name}: ${format(line.y[index])} at iteration ${line.x[index]}`;
    }).join("\n");
  });
}

/** `fan.lower` and `fan.upper` run from the outside in; `min`, `max` and `broken` may be missing. */
function fanChart(label, xs, fan, colour) {
  return makeCanvas(label, 130, (pen, width, height) => {
    const edges = [...fan.lower, ...fan.upper].map((edge) => edge.values);
    const extrema = [fan.min, fan.max].filter(Boolean);
    const [x, y] = drawAxes(pen, width, height, [xs], [...edges, ...extrema], false);
    const line = (values) => xs.map((value, index) => [x(value), y(values[index])]);
    fan.lower.forEach((lower, depth) => {
      const upper = fan.upper[depth];
      const middle = lower.percentile === upper.percentile;
      Object.assign(pen, { fillStyle: colour, globalAlpha: middle ? 1 : 0.2 });
      forEachPiece(line(lower.values).map((point, index) => [...point, y(upper.values[index])]), (piece) => {
        if (piece.length === 1) return pen.fillRect(piece[0][0] - 4, piece[0][2], 8, piece[0][1] - piece[0][2]);
        pen.beginPath();
        piece.forEach(([at, low]) => pen.lineTo(at, low));
        piece.reverse().forEach(([at, , high]) => pen.lineTo(at, high));
        pen.fill();
      });
      if (middle) drawLine(pen, line(lower.values), colour);
    });
    pen.globalAlpha = 0.6;
    extrema.forEach((values) => drawLine(pen, line(values), colour, { width: 0.8 }));
    Object.assign(pen, { fillStyle: theme("alarm"), globalAlpha: 1 });
    fan.broken?.forEach((count, index) => count > 0 && pen.fillRect(x(xs[index]) - 2, 0, 4, 8));

    return (pixel) => {
      const index = nearest(xs, x, pixel);
      const named = (edge) => [`p${edge.percentile}`, edge.values];
      const rows = new Map([["max", fan.max], ...fan.upper.map(named), ...fan.lower.map(named).reverse(),
        ["min", fan.min], ["NaN or Inf", fan.broken]]);
      const known = [...rows].filter(([, values]) => values);
      return [`iteration ${xs[index]}`, ...known.map(([name, values]) => `${name}: ${format(values[index])}`)].join("\n");
    };
  });
}

function viridis(share) {
  const place = Math.min(Math.max(share, 0), 0.9999) * (VIRIDIS.length - 1);
  const [from, to] = VIRIDIS.slice(Math.floor(place));
  return `rgb(${from.map((part, index) => Math.round(part + (to[index] - part) * (place % 1)))})`;
}

function shorten(pen, text, width) {
  let kept = text.slice(-80);
  while (kept && pen.measureText(`…${kept}`).width > width) kept = kept.slice(1);
  return kept === text ? text : `…${kept}`;
}

/** `rows` have a name and values, and may have `broken`. Without a `range` the colours are logarithmic. */
function heatMap(label, xs, rows, { range, show = format }) {
  const step = Math.min(Math.max(Math.floor(720 / rows.length), rows.length > 2000 ? 1 : 2), 18);
  return makeCanvas(label, rows.length * step + 54, (pen, width, height) => {
    const longest = Math.max(...rows.map((row) => pen.measureText(`…${row.name.slice(-80)}`).width));
    const left = Math.min(longest + 10, width * 0.35);
    const cell = (width - left - 14) / xs.length;
    const limits = range ?? extent(rows.map((row) => row.values), (value) => value > 0 && value < Infinity);
    const shade = makeScale(limits, 0, 1, { log: !range });
    rows.forEach((row, place) => {
      row.values.forEach((value, index) => {
        if (Number.isNaN(value)) return;
        pen.fillStyle = row.broken?.[index] > 0 ? theme("alarm") : value === 0 && !range ? "#888" : viridis(shade(value));
        pen.fillRect(Math.floor(left + index * cell), place * step, Math.ceil(cell) + 1, step > 8 ? step - 1 : step);
      });
      if (place % Math.ceil(14 / step) > 0) return;
      write(pen, shorten(pen, row.name, left - 8), left - 8, Math.max(6, (place + 0.5) * step), "right");
    });
    for (const tick of makeScale(extent([xs]), left, width, { finest: 1 }).ticks(90)) {
      const index = xs.findIndex((value) => value >= tick);
      if (index >= 0) write(pen, shortCount(tick), left + (index + 0.5) * cell, height - 42, "center");
    }
    const key = makeScale(limits, left + 14, Math.min(left + 330, width - 20), { log: !range });
    const [start, end] = limits.map(key);
    for (let x = start; x <= end; x++) {
      pen.fillStyle = viridis((x - start) / (end - start));
      pen.fillRect(x, height - 26, 2, 9);
    }
    for (const tick of key.ticks(64)) write(pen, show(tick), key(tick), height - 7, "center");

    return (x, y) => {
      const [row, index] = [rows[Math.floor(y / step)], Math.floor((x - left) / cell)];
      if (!row || index < 0 || index >= xs.length) return "";
      const broken = row.broken?.[index] > 0 ? `, ${row.broken[index]} NaN or Inf` : "";
      return `${row.name}\niteration ${xs[index]}: ${show(row.values[index])}${broken}`;
    };
  });
}
