// Positions are in standard deviations from the means, where the best line has slope r and height 0.
const fit = JSON.parse(document.getElementById("figures").textContent);
const X = 0, Y = 1;
const byId = (id) => document.getElementById(id);
const chart = byId("chart");
const box = { left: 62, right: 448, top: 22, bottom: 288 };
const line = { slope: fit.r, height: 0 };

const standard = (axis, value) => (value - fit.mean[axis]) / fit.sd[axis];
const natural = (axis, value) => fit.mean[axis] + value * fit.sd[axis];
const rounded = (value, digits) => String(Number(value.toPrecision(Math.min(digits, 17))));

function squared(part) {
  const value = part * fit.mseUnit;
  return value && value < 1e3 ? value.toPrecision(4) : rounded(value, 4);
}

function written(axis, value, digits) {
  const shared = Math.floor(Math.log10(Math.max(Math.abs(fit.mean[axis]) / fit.sd[axis], 1)));
  return rounded(value, digits + shared);
}

function padded(values) {
  const least = Math.min(...values), most = Math.max(...values), margin = (most - least) * 0.06;
  return [least - margin, most + margin];
}

const span = fit.span.map((end) => standard(X, end));
const limits = [padded(span), padded([-2.2, 2.2, ...span.map((x) => fit.r * x), ...fit.points.map((point) => point[Y])])];
const share = (axis, value) => (value - limits[axis][0]) / (limits[axis][1] - limits[axis][0]);
const across = (x) => box.left + share(X, x) * (box.right - box.left);
const down = (y) => box.bottom - share(Y, y) * (box.bottom - box.top);
const clamped = (value, least, most) => Math.min(Math.max(value, least), most);

function set(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

function add(parent, tag, attributes, text = "") {
  const element = set(document.createElementNS(chart.namespaceURI, tag), attributes);
  element.textContent = text;
  return parent.appendChild(element);
}

const roundStep = (rough) => [1, 2, 5, 10].map((by) => by * 10 ** Math.floor(Math.log10(rough))).find((step) => step >= rough);

function multiples(step, least, greatest) {
  const first = Math.ceil(least / step);
  return Array.from({ length: 12 }, (_, i) => (first + i) * step).filter((tick) => tick <= greatest);
}

// On the first of a year or a month, or at midnight, or on a round hour or minute.
function dateTicks(least, greatest, most) {
  const rough = (greatest - least) / most, text = (days, from, to) => new Date(days * DAY).toISOString().slice(from, to);
  if (rough > 14) {
    const months = [1, 2, 3, 6, 12].find((count) => count * 30.44 >= rough) ?? 12 * roundStep(rough / 365.25);
    return multiples(months, least / 30.436875 + 1970 * 12 - 1, greatest / 30.436875 + 1970 * 12 + 1)
      .map((month) => Date.UTC(1970, month - 1970 * 12) / DAY)
      .filter((days) => days >= least && days <= greatest)
      .map((days) => [days, text(days, 0, months < 12 ? 7 : 4)]);
  }
  const seconds = [1, 5, 15, 60, 300, 900, 1800, 3600, 10800, 21600, 43200].find((count) => count >= rough * 86400);
  const step = seconds ?? 86400 * [1, 2, 7, 14].find((count) => count >= rough);
  return multiples(step, least * 86400, greatest * 86400).map((time) => {
    const days = (time + 1e-3) / 86400;
    return [days, time % 86400 ? text(days, 11, step < 60 ? 19 : 16) : text(days, 0, 10)];
  });
}

// Each with its text.
function ticks(axis, most) {
  const [least, greatest] = limits[axis].map((end) => natural(axis, end));
  if (fit.isDate[axis]) return dateTicks(least, greatest, Math.max(most, 4));
  return multiples(roundStep((greatest - least) / most), least, greatest).map((tick) => [tick, written(axis, tick, 3)]);
}

function drawAxes() {
  const labels = ticks(Y, 6);
  box.left = 16 + 9 * Math.max(2, ...labels.map(([, text]) => text.length));
  for (const [tick, text] of labels) {
    add(chart, "text", { x: box.left - 6, y: down(standard(Y, tick)) + 4, "text-anchor": "end" }, text);
  }
  for (const [tick, text] of ticks(X, fit.isDate[X] || written(X, fit.mean[X], 3).length > 7 ? 3 : 6)) {
    const x = across(standard(X, tick)), anchor = x > box.right - 35 ? "end" : "middle";
    add(chart, "text", { x, y: box.bottom + 17, "text-anchor": anchor }, text);
  }
  add(chart, "text", { x: (box.left + box.right) / 2, y: box.bottom + 37, "text-anchor": "middle" }, fit.x);
  add(chart, "text", { x: box.left, y: box.top - 8 }, fit.y);
  const frame = { x: box.left, y: box.top, width: box.right - box.left, height: box.bottom - box.top };
  add(add(chart, "clipPath", { id: "inside" }), "rect", frame);
  add(chart, "rect", { ...frame, class: "frame" });
}

function ends({ slope, height }) {
  const [x1, x2] = limits[X];
  return { x1: across(x1), x2: across(x2), y1: down(height + slope * x1), y2: down(height + slope * x2) };
}

drawAxes();
const inside = add(chart, "g", { "clip-path": "url(#inside)" });
const residuals = fit.points.map(([x, y]) =>
  add(inside, "line", { class: "residual", x1: across(x), x2: across(x), y1: down(y) }));
const mostCounted = Math.max(4, ...fit.points.map((point) => point[2]));
for (const [x, y, count] of fit.points) {
  const r = Math.max(1.6, (fit.points.length > 150 ? 4.5 : 6.5) * Math.sqrt(count / mostCounted));
  add(inside, "circle", { class: "point", cx: across(x), cy: down(y), r });
}
add(inside, "line", { class: "best", ...ends(line) });
const own = add(inside, "line", { class: "own" });
add(inside, "circle", { class: "means", cx: across(0), cy: down(0), r: 4 });
const grips = [0.12, 0.88].map((part) => span[0] + part * (span[1] - span[0]));
const handles = grips.map((x) => add(chart, "circle", { class: "handle", cx: across(x), r: 6 }));
const heightAt = (x) => line.height + line.slope * x;

// Where the line leaves the frame, a handle slides along it to stay in view.
function inView(i) {
  if (!line.slope) return grips[i];
  const crossings = limits[Y].map((y) => (y - line.height) / line.slope);
  return clamped(grips[i], Math.min(...crossings), Math.max(...crossings));
}

function draw() {
  set(own, ends(line));
  residuals.forEach((residual, i) => set(residual, { y2: down(heightAt(fit.points[i][X])) }));
  handles.forEach((handle, i) => set(handle, { cx: across(inView(i)), cy: down(heightAt(inView(i))) }));
  byId("slope").value = line.slope;
  byId("height").value = line.height;

  const slope = (line.slope * fit.sd[Y]) / fit.sd[X];
  const intercept = natural(Y, line.height) - slope * fit.mean[X];
  const signed = `${slope < 0 ? "−" : "+"} ${rounded(Math.abs(slope), fit.digits)}`;
  byId("line").textContent = `${fit.y} = ${rounded(intercept, fit.digits)} ${signed} ${fit.x}`;

  const parts = { floor: fit.floor, "from-slope": (line.slope - fit.r) ** 2, "from-intercept": line.height ** 2 };
  const total = Object.values(parts).reduce((a, b) => a + b);
  for (const [name, part] of Object.entries(parts)) {
    byId(name).textContent = squared(part);
    document.querySelector(`.bar .${name}`).style.width = `${(100 * part) / Math.max(total, 3 * fit.floor, 1e-300)}%`;
  }
  byId("total").textContent = squared(total);
}

function move(change) {
  Object.assign(line, change);
  draw();
}

handles.forEach((handle, i) => {
  handle.addEventListener("pointerdown", (event) => handle.setPointerCapture(event.pointerId));
  handle.addEventListener("touchstart", (event) => event.preventDefault(), { passive: false });
  handle.addEventListener("pointermove", (event) => {
    if (!handle.hasPointerCapture(event.pointerId)) return;
    const place = new DOMPoint(event.clientX, event.clientY).matrixTransform(chart.getScreenCTM().inverse());
    const part = clamped((box.bottom - place.y) / (box.bottom - box.top), 0, 1);
    const y = limits[Y][0] + part * (limits[Y][1] - limits[Y][0]), pivot = grips[1 - i];
    const slope = (y - heightAt(pivot)) / (grips[i] - pivot);
    move({ slope, height: y - slope * grips[i] });
  });
});
for (const name of ["slope", "height"]) {
  byId(name).addEventListener("input", (event) => move({ [name]: event.target.valueAsNumber }));
}
byId("reset").addEventListener("click", () => move({ slope: fit.r, height: 0 }));

addEventListener("pageshow", draw);  // a browser may put back where the sliders were
draw();
byId("explorer").hidden = false;
