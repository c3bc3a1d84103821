// The runs, as run_data.cpp writes them. A column is unpacked when it is first drawn.

/** Returns a function that gives the next integer of packing.hpp. They can pass 2^32, so nothing is shifted. */
function integerReader(base64) {
  const bytes = atob(base64);
  let [at, zeros] = [0, 0];
  function unsigned() {
    let number = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = bytes.charCodeAt(at++);
      number += (byte & 127) * scale;
      if (!(byte >= 128)) return number;
    }
  }
  return () => {
    if (zeros === 0 && bytes.charCodeAt(at) === 128 && bytes.charCodeAt(at + 1) === 0) {
      at += 2;
      zeros = unsigned();
    }
    if (zeros > 0) {
      zeros--;
      return 0;
    }
    const zigzag = unsigned();
    return zigzag & 1 ? -(zigzag + 1) / 2 : zigzag / 2;
  };
}

const doubleBytes = new DataView(new ArrayBuffer(8));
/** The bits of a significand that lie in a double's upper word. */
const MOST_BITS = 20;

/** From a Code of thinning.cpp. */
function valueOfCode(size, negative, bits) {
  doubleBytes.setUint32(0, size << (MOST_BITS - bits));
  return negative ? -doubleBytes.getFloat64(0) : doubleBytes.getFloat64(0);
}

function readIterations(next, count) {
  let [iteration, step] = [0, 0];
  return Float64Array.from({ length: count }, () => (iteration += step += next()));
}

/**
 * A series has, for each bucket of rows, its `first` and `last` iteration and their middle `x`; the `mean`, `low` and
 * `high` of its values, good to `digits`; and `broken`, which tells a NaN or Inf in the mean from an absent value.
 */
function unpack({ packed, buckets }, count) {
  const next = integerReader(packed);
  const [first, last] = [readIterations(next, buckets), readIterations(next, buckets)];
  const x = first.map((iteration, at) => (iteration + last[at]) / 2);
  const thinned = first.some((iteration, at) => iteration < last[at]);
  const means = new Float64Array(count * buckets);
  const [lows, highs] = [0, 1].map(() => (thinned ? new Float64Array(means.length) : means));
  const broken = new Uint8Array(means.length);
  const digits = [];
  let [size, negative, bits] = [0, 0, MOST_BITS];
  const extreme = (step) => valueOfCode(size + Math.floor(step / 2), negative ^ (step & 1), bits);
  for (let cell = 0; digits.length < count; digits.push(Math.floor(bits * Math.log10(2)))) {
    const moreBits = next();
    [size, bits] = [Math.floor(size * 2 ** moreBits), bits + moreBits];
    for (let at = 0; at < buckets; at++, cell++) {
      const step = next();
      size += Math.floor(step / 2);
      negative ^= step & 1;
      const mean = (means[cell] = valueOfCode(size, negative, bits));
      broken[cell] = Number.isNaN(mean) ? !negative : !Number.isFinite(mean);
      if (!thinned) continue;
      lows[cell] = first[at] < last[at] ? extreme(next()) : mean;
      highs[cell] = first[at] < last[at] ? extreme(next()) : mean;
    }
  }
  return (index) => {
    const own = (cells) => cells.subarray(index * buckets, (index + 1) * buckets);
    const values = { mean: own(means), low: own(lows), high: own(highs), broken: own(broken) };
    return { first, last, x, thinned, digits: digits[index], ...values };
  };
}

/** What was reported under one key: a series for each label of its `axis`, if it has one, and each of its `parts`. */
class Column {
  #unpacked;

  constructor(fields, run) {
    Object.assign(this, fields, { run, axis: run.axes[fields.axis] });
  }

  series(row = 0, part = 0) {
    this.#unpacked ??= unpack(this, (this.axis?.labels.length ?? 1) * this.parts.length);
    return this.#unpacked(row * this.parts.length + part);
  }

  /** Another statistic of the same tensors. */
  sibling(name) {
    const other = this.run.columns.get(this.stem + name);
    return other?.axis === this.axis ? other : undefined;
  }

  /** The counts of NaN and Inf elements, which the other statistics leave out. */
  faults(row) {
    return this.sibling("non_finite")?.series(row);
  }
}

function readRuns(text) {
  return JSON.parse(text).map((run, index) => {
    for (const axis of run.axes) axis.rows = new Map(axis.labels.map((label, row) => [label, row]));
    run.columns = new Map(run.columns.map((fields) => [fields.key, new Column(fields, run)]));
    const rules = [...new Set(run.findings.map(({ rule }) => rule))];
    return Object.assign(run, { index, causes: rules.map((rule) => run.findings.filter((one) => one.rule === rule)) });
  });
}

/** The first index at which rising `values` reach `value`. */
function lowerBound(values, value) {
  let [low, high] = [0, values.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

function nearestBucket({ first, last }, iteration) {
  const after = Math.min(lowerBound(last, iteration), last.length - 1);
  return after > 0 && iteration - last[after - 1] < first[after] - iteration ? after - 1 : after;
}
