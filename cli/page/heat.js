// Heat maps: a row for each tensor, iterations across.

const LABEL_HEIGHT = 13;
const HEAT_MARGINS = { top: 11, bottom: 50 };
const HEAT_SHADES = Array.from({ length: 256 }, (_, index) => [...along(HEAT_RAMP, index / 255), 255]);
const [ZERO_SHADE, BROKEN_SHADE] = [[140, 140, 140, 255], [240, 30, 70, 255]];

/** Gives each band, and each row in it, a `top` and a `bottom`. While there is room, a band is as tall as its label. */
function layOut(bands, height) {
  const rows = bands.reduce((sum, band) => sum + band.rows.length, 0);
  const least = bands.length * LABEL_HEIGHT <= height ? LABEL_HEIGHT : 0;
  let top = 0;
  for (const band of bands) {
    const tall = least + ((height - least * bands.length) * band.rows.length) / rows;
    const step = (tall - (least && 1)) / band.rows.length;
    band.rows.forEach((row, index) => {
      row.top = Math.min(Math.round(top + index * step), height - 1);
      row.bottom = Math.max(Math.min(Math.round(top + (index + 1) * step), height), row.top + 1);
    });
    Object.assign(band, { top, bottom: (top += tall) });
  }
}

/** The range of the colours leaves out the outer 1% on each side. It is logarithmic where values spread widely. */
function colourRange(rows, [begin, end]) {
  const stride = Math.ceil((rows.length * (end - begin)) / 50000);
  const sample = [];
  rows.forEach(({ series }, index) => {
    for (let at = begin + (index % stride); at < end; at += stride) sample.push(series.mean[at]);
  });
  const finite = Float64Array.from(sample.filter(Number.isFinite)).sort();
  const positive = finite.filter((value) => value > 0);
  const trim = (values) => [values[Math.floor(values.length / 100)], values.at(-1 - Math.floor(values.length / 100))];
  const log = finite[0] >= 0 && positive.length > 0 && (view.log || trim(positive)[1] > 20 * trim(positive)[0]);
  const values = log ? positive : finite;
  const [low, high] = values.length > 0 ? trim(values) : [0, 1];
  return { log, limits: low < high ? [low, high] : [values[0], values.at(-1)] };
}

/** The pixel columns [from, to) of a bucket, which reaches halfway to its neighbours. */
function pixelsOf({ first, last }, at, { x, left, right }) {
  const gap = (after) => (after > 0 && after < first.length ? first[after] - last[after - 1] : 0);
  const [before, behind] = [gap(at) || gap(at + 1) || 1, gap(at + 1) || gap(at) || 1];
  const from = Math.min(Math.max(Math.round(x(first[at] - before / 2) - left), 0), right - left);
  return [from, Math.min(Math.max(Math.round(x(last[at] + behind / 2) - left), from + 1), right - left)];
}

/** Where cells share a pixel, the one farthest from the middle colour gets it. Returns each pixel's row and bucket. */
function drawCells(pen, plot, rows, buckets, { log, limits }) {
  const [width, height] = [plot.right - plot.left, plot.bottom - plot.top];
  const image = new ImageData(width, height);
  const [rowAt, bucketAt] = [0, 1].map(() => new Int32Array(width * height).fill(-1));
  const claims = new Float32Array(width * height).fill(-1);
  const shareOf = makeScale(limits, 0, 1, { log });
  const spans = Array.from(rows[0].series.x, (_, at) => pixelsOf(rows[0].series, at, plot));
  rows.forEach(({ series, top, bottom }, index) => {
    for (let at = buckets[0]; at < buckets[1]; at++) {
      const [value, broken] = [series.mean[at], series.broken[at]];
      if (Number.isNaN(value) && !broken) continue;
      const isZero = log && value === 0;
      const share = isZero ? 0 : shareOf(value);
      const shade = broken ? BROKEN_SHADE : isZero ? ZERO_SHADE : HEAT_SHADES[Math.round(255 * Math.min(Math.max(share, 0), 1))];
      const claim = broken ? Infinity : Math.abs(share - 0.5);
      for (let line = top * width; line < bottom * width; line += width) {
        for (let pixel = line + spans[at][0]; pixel < line + spans[at][1]; pixel++) {
          if (claim < claims[pixel]) continue;
          claims[pixel] = claim;
          rowAt[pixel] = index;
          bucketAt[pixel] = at;
          for (let channel = 0; channel < 4; channel++) image.data[4 * pixel + channel] = shade[channel];
        }
      }
    }
  });
  const canvas = element("canvas", { width, height });
  canvas.getContext("2d").putImageData(image, 0, 0);
  Object.assign(pen, { imageSmoothingEnabled: false }).drawImage(canvas, plot.left, plot.top);
  return { rowAt, bucketAt };
}

/** Over half of a row, so that a tensor with a mask of -Inf still shows its values. */
function drawFaults(pen, plot, rows) {
  pen.fillStyle = `rgb(${BROKEN_SHADE.slice(0, 3)})`;
  for (const { faults, top, bottom } of rows.filter((row) => row.faults)) {
    for (let [at, end] = bucketsInView(faults); at < end; at++) {
      if (!(faults.mean[at] > 0)) continue;
      const [from, to] = pixelsOf(faults, at, plot);
      pen.fillRect(plot.left + from, plot.top + top, Math.max(to - from, 2), Math.ceil((bottom - top) / 2));
    }
  }
}

function drawLabels(pen, plot, bands) {
  let free = -Infinity;
  for (const { name, top, bottom } of bands) {
    const middle = (top + bottom) / 2;
    if (middle < free) continue;
    free = middle + LABEL_HEIGHT - 0.5;
    let kept = name.slice(-80);
    while (kept && pen.measureText(`…${kept}`).width > plot.left - 8) kept = kept.slice(1);
    write(pen, kept === name ? name : `…${kept}`, plot.left - 7, plot.top + middle, "right");
  }
}

function drawKey(pen, { left, right, bottom }, { log, limits }) {
  const end = Math.min(left + 240, right - 12);
  for (let x = left; x < end; x++) {
    pen.fillStyle = `rgb(${along(HEAT_RAMP, (x - left) / (end - left))})`;
    pen.fillRect(x, bottom + 26, 2, 8);
  }
  const scale = makeScale(limits, left, end, { log });
  const ticks = scale.ticks(64);
  for (const tick of ticks.filter((_, index) => ticks.length < (end - left) / 40 || index % 2 === 0)) {
    write(pen, format(tick, 6), scale(tick), bottom + 43, "center");
  }
  [[BROKEN_SHADE, "NaN or Inf"], [ZERO_SHADE, "zero"]].slice(0, log ? 2 : 1).forEach(([shade, text], index) => {
    const x = end + 24 + 88 * index;
    if (x + 50 > right) return;
    pen.fillStyle = `rgb(${shade.slice(0, 3)})`;
    pen.fillRect(x, bottom + 26, 8, 8);
    write(pen, text, x + 12, bottom + 31, "left");
  });
}

/** `given()` returns bands, each with a `name` and `rows`. Rows are like the lines of a lineChart, from one column. */
function heatMap(label, height, given) {
  return makeChart(label, height, (pen, width) => {
    const bands = given();
    const rows = bands.flatMap((band) => band.rows);
    const longest = bands.reduce((most, { name }) => (name.length > most.length ? name : most), "");
    const left = Math.round(Math.max(Math.min(pen.measureText(`…${longest}`).width + 14, width * 0.36), 30));
    const plot = makePlot(left, Math.max(width - 4, left + 1), HEAT_MARGINS.top, height - HEAT_MARGINS.bottom);
    layOut(bands, plot.bottom - plot.top);
    const buckets = bucketsInView(rows[0].series, 1);
    const range = colourRange(rows, buckets);
    const { rowAt, bucketAt } = drawCells(pen, plot, rows, buckets, range);
    drawFaults(pen, plot, rows);
    drawLabels(pen, plot, bands);
    drawKey(pen, plot, range);
    const outline = (over, { top, bottom }) => Object.assign(over, { strokeStyle: theme.ink })
      .strokeRect(left - 3.5, plot.top + top - 0.5, plot.right - left + 6, bottom - top + 1);
    for (const row of rows) if (row.tensor && row.tensor === view.tensor) outline(pen, row);

    const at = (x, y) => {
      const pixel = Math.floor(y - plot.top) * (plot.right - left) + Math.floor(Math.min(x, plot.right - 1) - left);
      const [row, bucket] = [rows[rowAt[pixel]], bucketAt[pixel]];
      if (!row) return null;
      const iteration = row.series.x[bucket];
      const value = [element("b", {}, `${row.name}: ${valueText(row.series, bucket)}`), faultsText(row.faults, iteration)];
      const lines = [note(iterationsText(row.series, bucket)), value];
      return { iteration, lines, tensor: row.tensor, highlight: (over) => outline(over, row) };
    };
    return { ...plot, at };
  });
}
