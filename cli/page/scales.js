// From numbers to text, pixels and colours.

// Okabe and Ito's colours, and stops along viridis and plasma: all suit every common colour blindness.
const COLOURS = ["#1f83c6", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8c8c8c"];
const HEAT_RAMP = [[68, 1, 84], [65, 68, 135], [42, 120, 142], [34, 168, 132], [122, 209, 81], [253, 231, 37]];
const DEPTH_RAMP = [[72, 96, 230], [156, 60, 190], [222, 88, 110], [246, 170, 40]];

/** Past the last colour, lines are dashed and then dotted. */
function styleAt(index) {
  const round = Math.floor(index / COLOURS.length) % 3;
  const [dashes, border] = [[[], "solid"], [[6, 3], "dashed"], [[2, 3], "dotted"]][round];
  return { colour: COLOURS[index % COLOURS.length], dashes, border };
}

/** Red, green and blue at a share of the way along a ramp. */
function along(ramp, share) {
  const place = Math.min(Math.max(share, 0), 0.9999) * (ramp.length - 1);
  const [from, to] = ramp.slice(Math.floor(place));
  return from.map((part, index) => Math.round(part + (to[index] - part) * (place % 1)));
}

function format(value, digits = 4) {
  if (!Number.isFinite(value) || value === 0) return String(value);
  const size = Math.abs(value);
  if (size < 1e-3 || size >= 1e6) return value.toExponential(digits - 1).replace(/\.?0*e\+?/, "e");
  return String(Number(value.toPrecision(digits)));
}

const counted = (number) => number.toLocaleString("en");
const plural = (number, noun) => `${counted(number)} ${noun}${number === 1 ? "" : "s"}`;

function iterationsText({ first, last }, at) {
  return first[at] < last[at] ? `iterations ${counted(first[at])}–${counted(last[at])}` : `iteration ${counted(first[at])}`;
}

/** A bucket's value, to no more digits than the page holds. */
function valueText({ mean, low, high, broken, digits }, at) {
  if (Number.isNaN(mean[at]) && !broken[at]) return "no value";
  const text = (digits < 4 && mean[at] !== 0 && !broken[at] ? "≈ " : "") + format(mean[at], digits);
  return low[at] < high[at] ? `${text} (${format(low[at], digits)} to ${format(high[at], digits)})` : text;
}

function roundValues(low, high, count, finest) {
  const rough = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(finest, power * ([1, 2, 5].find((factor) => rough < 1.45 * factor * power) ?? 10));
  const start = Math.ceil(low / step);
  return Array.from({ length: Math.min(Math.floor(high / step) - start + 1, 50) }, (_, index) => (start + index) * step);
}

/** Maps values to pixels, and knows round values to mark. */
function makeScale([least, most], from, to, { log = false, margin = 0, finest = 0 } = {}) {
  const warp = log ? Math.log10 : (value) => value;
  const extra = most > least ? margin * (warp(most) - warp(least)) : Math.abs(warp(least)) / 10 || 1;
  const [low, high] = [warp(least) - extra, warp(most) + extra];
  const scale = (value) => from + ((warp(value) - low) / (high - low)) * (to - from);
  scale.invert = (pixel) => low + ((pixel - from) / (to - from)) * (high - low);
  scale.ticks = (spacing) => {
    const count = Math.max(2, Math.abs(to - from) / spacing);
    if (log && high - low >= 2) return roundValues(low, high, count, 1).map((power) => 10 ** power);
    if (!log || high - low < 0.7) return roundValues(log ? 10 ** low : low, log ? 10 ** high : high, count, finest);
    const steps = [0, 1, 2].flatMap((power) => [1, 2, 5].map((factor) => factor * 10 ** (Math.floor(low) + power)));
    return steps.filter((value) => warp(value) >= low && warp(value) <= high);
  };
  return scale;
}
