// Charts of lines over iterations.

/** An exponential moving average without its bias towards zero. The slider's end averages about 100 points. */
function smoothed(values) {
  const kept = 1 - 100 ** -view.smoothing;
  if (!(kept > 0)) return values;
  let [sum, weight] = [0, 0];
  return values.map((value) => {
    if (!Number.isFinite(value)) return value;
    sum = kept * sum + value;
    weight = kept * weight + 1;
    return sum / weight;
  });
}

/** The buckets [begin, end) that lie in view, with `beyond` more on each side. */
function bucketsInView({ first, last }, beyond = 0) {
  const [from, to] = shownIterations();
  return [Math.max(lowerBound(last, from) - beyond, 0), Math.min(lowerBound(first, to + 0.5) + beyond, first.length)];
}

/** A logarithmic scale is for charts without negative values. */
function valueScale(lines, { top, bottom }) {
  let [least, leastPositive, most] = [Infinity, Infinity, -Infinity];
  const take = (value) => {
    if (!Number.isFinite(value)) return;
    least = Math.min(least, value);
    most = Math.max(most, value);
    if (value > 0) leastPositive = Math.min(leastPositive, value);
  };
  for (const { series } of lines) {
    const inside = bucketsInView(series);
    const [begin, end] = inside[1] - inside[0] > 1 ? inside : bucketsInView(series, 1);
    for (const values of [series.low, series.high]) values.subarray(begin, end).forEach(take);
  }
  const log = (view.log || lines.some((line) => line.log)) && least >= 0 && most > 0;
  return makeScale(least <= most ? [log ? leastPositive : least, most] : [0, 1], bottom, top, { log, margin: 0.05 });
}

/** Calls `draw(buckets)` for each stretch in view that `canDraw`. An absent value does not end a stretch. */
function forEachStretch(series, canDraw, draw) {
  const [begin, end] = bucketsInView(series, 1);
  const stretch = [];
  for (let at = begin; at <= end; at++) {
    if (at < end && canDraw(at)) stretch.push(at);
    else if (stretch.length > 0 && (at === end || series.broken[at] || !Number.isNaN(series.mean[at]))) draw(stretch.splice(0));
  }
}

function strokeLine(pen, { x, y }, { series, colour, dashes = [] }, values, lineWidth) {
  Object.assign(pen, { strokeStyle: colour, fillStyle: colour, lineWidth }).setLineDash(dashes);
  forEachStretch(series, (at) => Number.isFinite(y(values[at])), (stretch) => {
    pen.beginPath();
    if (stretch.length === 1) pen.arc(x(series.x[stretch[0]]), y(values[stretch[0]]), lineWidth + 1, 0, 2 * Math.PI);
    else for (const at of stretch) pen.lineTo(x(series.x[at]), y(values[at]));
    if (stretch.length === 1) pen.fill();
    else pen.stroke();
  });
}

function fillBetween(pen, { x, y, bottom }, { series, colour }, lows, highs) {
  pen.fillStyle = colour;
  forEachStretch(series, (at) => Number.isFinite(lows[at] + y(highs[at])), (stretch) => {
    pen.beginPath();
    for (const at of stretch) pen.lineTo(x(series.x[at]), y(highs[at]));
    for (const at of stretch.reverse()) pen.lineTo(x(series.x[at]), Math.min(y(lows[at]), bottom));
    pen.fill();
    // The outline keeps a spike visible that is narrower than a pixel.
    if (series.thinned) Object.assign(pen, { strokeStyle: colour, lineWidth: 1 }).stroke();
  });
}

/** A red bar along the top where a value, or an element of its tensor, is NaN or infinite. */
function markFaults(pen, { x, top }, { series, faults }) {
  Object.assign(pen, { fillStyle: theme.alarm, globalAlpha: 1 });
  for (const [marked, counts] of faults ? [[series, series.broken], [faults, faults.mean]] : [[series, series.broken]]) {
    for (let [at, end] = bucketsInView(marked); at < end; at++) {
      if (counts[at] > 0) pen.fillRect(x(marked.first[at]) - 1.5, top, x(marked.last[at]) - x(marked.first[at]) + 3, 6);
    }
  }
}

function faultsText(faults, iteration) {
  const at = faults && nearestBucket(faults, iteration);
  return faults?.mean[at] > 0 && element("span", { className: "alarm" }, ` NaN or Inf elements: ${valueText(faults, at)}`);
}

function drawLines(pen, plot, lines, fan) {
  const crowded = lines.length > 4;
  pen.save();
  clipTo(pen, plot);
  pen.globalAlpha = 0.16;
  for (let depth = 0; fan && 2 * depth + 1 < lines.length; depth++) {
    fillBetween(pen, plot, lines[depth], lines[depth].series.low, lines.at(-1 - depth).series.high);
  }
  for (const line of fan ? [] : lines) {
    pen.globalAlpha = crowded ? 0.1 : 0.25;
    if (line.series.thinned) fillBetween(pen, plot, line, line.series.low, line.series.high);
    else if (line.values !== line.series.mean) strokeLine(pen, plot, line, line.series.mean, 1);
  }
  lines.forEach((line, index) => {
    const [begin, end] = bucketsInView(line.series);
    pen.globalAlpha = fan && 2 * index + 1 !== lines.length ? 0.3 : lines.length > 1 ? 0.85 : 1;
    strokeLine(pen, plot, line, line.values, crowded || end - begin > plot.right - plot.left ? 1 : 1.6);
  });
  for (const line of lines) markFaults(pen, plot, line);
  pen.restore();
}

/** The lines nearest to the pointer, each at its own nearest bucket. */
function linesAt(plot, lines, pixelX, pixelY) {
  const mostInTip = 9;
  const points = lines.map((line) => {
    const at = nearestBucket(line.series, plot.x.invert(pixelX));
    const [x, y] = [plot.x(line.series.x[at]), plot.y(line.values[at])];
    return { line, at, x, y, distance: Math.abs(x - pixelX) + (Number.isFinite(y) ? Math.abs(y - pixelY) : 1e4) };
  });
  const near = points.toSorted((a, b) => a.distance - b.distance).slice(0, mostInTip);
  const [{ line: nearest, at: nearestAt, x, y }] = near;
  const when = iterationsText(nearest.series, nearestAt);
  const describe = ({ line, at }) => {
    const { series, name, faults } = line;
    const ownTime = iterationsText(series, at);
    return [swatch(line), element(line === nearest ? "b" : "span", {}, `${name}: ${valueText(series, at)}`),
      ownTime !== when && note(` at ${ownTime}`), faultsText(faults, series.x[at])];
  };
  const highlight = (pen) => {
    clipTo(pen, plot);
    if (lines.length > 1) strokeLine(pen, plot, { ...nearest, colour: theme.ink }, nearest.values, 1.6);
    pen.fillStyle = nearest.colour;
    if (Number.isFinite(y)) pen.fill(new Path2D(`M${x - 4} ${y}a4 4 0 1 0 0 -0.01`));
  };
  const texts = points.filter((point) => near.includes(point)).map(describe);
  return { iteration: nearest.series.x[nearestAt], lines: [note(when), ...texts], tensor: nearest.tensor, highlight };
}

/**
 * A line has a `name`, a `series` and a `colour`, and may have `dashes`, the `faults` of its tensor, a `tensor` that a
 * click opens, and `log` if it always wants that axis. The lines of a `fan` rise, and are shaded in pairs from the outside in.
 */
function lineChart(label, given, { height = 136, fan = false } = {}) {
  return makeChart(label, height, (pen, width) => {
    const lines = given().map((line) => ({ ...line, values: fan ? line.series.mean : smoothed(line.series.mean) }));
    const [top, bottom] = [11, height - 18];
    const y = valueScale(lines, { top, bottom });
    const ticks = y.ticks(32).map((tick) => [format(tick, 7), y(tick)]);
    const left = Math.max(46, ...ticks.map(([text]) => pen.measureText(text).width + 8));
    const plot = { ...makePlot(left, width - 4, top, bottom), y };
    for (const [text, at] of ticks) {
      pen.fillStyle = theme.rule;
      pen.fillRect(left, Math.round(at), plot.right - left, 1);
      write(pen, text, left - 6, at, "right");
    }
    drawLines(pen, plot, lines, fan);
    if (lines.every(({ series }) => series.mean.every((value, at) => Number.isNaN(value) && !series.broken[at]))) {
      write(pen, "no values", (left + plot.right) / 2, (top + bottom) / 2 - 8, "center");
    }
    return { ...plot, at: (pixelX, pixelY) => linesAt(plot, lines, pixelX, pixelY) };
  });
}
