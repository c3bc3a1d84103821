// The pointer on any chart: values under it, a cursor that all charts share, a drag to zoom, and a click to open.
//
// A plot's `at(x, y)` gives nothing, or an `iteration`, the `lines` of a tip, perhaps a `tensor` that a click opens,
// and `highlight(pen)`, which draws over the chart.

const LEAST_DRAG = 5;
const overlay = element("canvas", { className: "overlay" });
let [pointer, drag] = [null, null];

const isDragging = () => drag !== null;

/** The chart under the pointer or being dragged across, and the pointer's place in it. */
function pointed() {
  const chart = drag?.chart ?? (pointer && charts.get(document.elementFromPoint(...pointer)?.closest(".chart")));
  if (!chart?.plot || !pointer) return {};
  const { left, top } = chart.box.getBoundingClientRect();
  const [x, y] = [Math.min(Math.max(pointer[0] - left, chart.plot.left), chart.plot.right), pointer[1] - top];
  return { chart, x, y, dragged: drag && Math.abs(x - drag.x) >= LEAST_DRAG };
}

function showCursors(from, to = from) {
  for (const { cursor, plot } of visibleCharts) {
    const [left, right] = [Math.max(plot.x(from), plot.left), Math.min(plot.x(to), plot.right)];
    cursor.hidden = !(left <= right);
    if (cursor.hidden) continue;
    cursor.style.cssText = `left:${left}px;width:${right - left}px;top:${plot.top}px;height:${plot.bottom - plot.top}px`;
  }
}

function showTip(lines) {
  const tip = byId("tip");
  tip.hidden = !lines;
  if (!lines) return;
  tip.replaceChildren(...lines.filter(Boolean).map((line) => element("div", {}, line)));
  const beside = (at, size, room) => `${Math.max(4, at + size + 36 > room ? at - size - 16 : at + 16)}px`;
  tip.style.left = beside(pointer[0], tip.offsetWidth, innerWidth);
  tip.style.top = beside(pointer[1], tip.offsetHeight, innerHeight);
}

const draggedIterations = (x) => [drag.x, x].sort((a, b) => a - b).map(drag.chart.plot.x.invert);

function showPointer() {
  const { chart, x, y, dragged } = pointed();
  const found = dragged ? null : chart?.plot.at(x, y);
  showCursors(...(dragged ? draggedIterations(x) : [found?.iteration]));
  showTip(found?.lines);
  if (!found) return overlay.remove();
  if (overlay.parentNode !== chart.box) chart.box.append(overlay);
  found.highlight(penFor(overlay));
}

function release() {
  const { chart, x, y, dragged } = pointed();
  const [from, to] = dragged ? draggedIterations(x) : [];
  const tensor = drag && !dragged && chart?.plot.at(x, y)?.tensor;
  drag = null;
  if (dragged) choose({ zoom: [Math.max(Math.floor(from), 0), Math.ceil(to)] });
  else if (tensor && tensor !== view.tensor) choose({ tensor, mark: 0 });
}

function listenToPointer() {
  const listen = (name, act) => document.documentElement.addEventListener(name, (event) => {
    pointer = [event.clientX, event.clientY];
    act(event);
    showPointer();
  });
  listen("pointermove", () => {});
  listen("pointerdown", (event) => {
    const { chart, x } = pointed();
    if (!chart || event.button !== 0) return;
    drag = { chart, x };
    chart.box.setPointerCapture(event.pointerId);
  });
  listen("pointerup", release);
  listen("pointercancel", () => (pointer = drag = null));
  listen("pointerleave", () => (pointer = null));
  listen("dblclick", () => pointed().chart && choose({ zoom: [] }));
  addEventListener("scroll", showPointer, true);
}
