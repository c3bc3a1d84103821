// The top of the page: the runs, what was found in them, and where they part.

/** Opens a tensor or a key, marks an iteration, and zooms to its surroundings. */
function linkTo(run, tensor, iteration, more = {}) {
  const [first, last] = allIterations();
  const reach = Math.max(Math.ceil((last - first) / 8), 25);
  const zoom = [Math.max(iteration - reach, first), Math.min(iteration + reach, last)];
  const text = `${tensor ? `${tensor} at ` : ""}iteration ${counted(iteration)}`;
  return link({ run: run.index, tensor, mark: iteration, zoom, ...more }, text);
}

function runSummary(run) {
  const facts = [
    plural(run.span[1], "iteration"),
    run["main/epoch"] && `${format(run["main/epoch"], 3)} epochs`,
    run["main/elapsed_time"] && `${format(run["main/elapsed_time"], 3)} s`,
    new Map(run.attributes).get("device"),
    plural(run.findings.length, "finding"),
  ];
  const summary = [swatch(styleAt(run.index)), element("b", {}, run.name), note(facts.filter(Boolean).join(" · "))];
  const rows = run.attributes.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]);
  return folded(`run ${run.index}`, summary, () => element("dl", {}, rows));
}

function causeCard(run, members, index) {
  const line = ({ tensor, iteration, evidence }) => element("p", {}, linkTo(run, tensor, iteration), ": ", evidence);
  const [first, ...others] = members;
  const tensors = new Set(members.map(({ tensor }) => tensor)).size;
  const title = first.rule + (tensors > 1 ? ` in ${counted(tensors)} tensors` : "");
  const details = () => element("div", { className: "scrolls" }, others.map(line));
  const made = card(title, runs.length > 1 && run.name, line(first), element("p", { className: "note" }, first.advice),
    others.length > 0 && folded(`cause ${run.index} ${index}`, `${counted(others.length)} more`, details));
  made.classList.add("finding");
  return made;
}

/** Two numbers, given as text, with just the digits that tell them apart. */
function toldApart(texts) {
  for (let digits = 4; digits < 17 && texts.map(Number).every(Number.isFinite); digits++) {
    const short = texts.map((text) => format(Number(text), digits));
    if (short[0] !== short[1]) return short;
  }
  return texts;
}

function comparisonText(run) {
  if (run.parting) {
    const { iteration, tensor, key, values } = run.parting;
    const statistic = runs[0].columns.get(key)?.per_tensor ? { statistic: key, part: "" } : {};
    const [theirs, ours] = toldApart(values);
    return [linkTo(run, tensor || key, iteration, statistic), `: ${tensor ? key : "It"} is ${ours}, against ${theirs}.`];
  }
  const shares = [...run.columns.keys()].some((key) => runs[0].columns.has(key));
  return shares ? "No value differs where both runs have one." : "They have no key in common.";
}

function comparisonCard(run) {
  const title = run.parting ? `${run.name} parts from ${runs[0].name}` : `${run.name} and ${runs[0].name}`;
  const made = card(title, null, element("p", {}, comparisonText(run)));
  made.classList.add("parting");
  return made;
}

function findingsGrid() {
  const causes = runs.flatMap((run) => run.causes.map((cause, index) => ({
    name: cause[0].rule, make: () => causeCard(run, cause, index),
  })));
  const comparisons = runs.slice(1).map((run) => ({ name: run.name, make: () => comparisonCard(run) }));
  return grid("Findings", [...comparisons.slice(0, 1), ...causes, ...comparisons.slice(1)], 3);
}
