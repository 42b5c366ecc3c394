"use strict";
// Positions are in standard deviations from the means, where the best line has slope r and height 0.
const fit = JSON.parse(document.getElementById("figures").textContent);
const X = 0, Y = 1, DAY = 86400e3;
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
  if (fit.isDate[axis]) {
    const date = new Date(value * DAY);
    if (!isNaN(date)) return date.toISOString().slice(0, fit.sd[axis] < 3 ? 16 : 10).replace("T", " ");
  }
  const shared = Math.floor(Math.log10(Math.max(Math.abs(fit.mean[axis]) / fit.sd[axis], 1)));
  return rounded(value, digits + shared);
}

function padded(values) {
  const least = Math.min(...values), most = Math.max(...values), margin = (most - least) * 0.06;
  return [least - margin, most + margin];
}

const span = fit.span.map((end) => standard(X, end));
const limits = [padded(span), padded([-2.2, 2.2, ...fit.points.map((point) => point[Y])])];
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

function ticks(axis, most) {
  const [least, greatest] = limits[axis].map((end) => natural(axis, end));
  const rough = (greatest - least) / most, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((multiple) => multiple * power >= rough);
  const first = Math.ceil(least / step);
  return Array.from({ length: most + 1 }, (_, i) => (first + i) * step).filter((tick) => tick <= greatest);
}

function drawAxes() {
  const labels = ticks(Y, 6).map((tick) => [tick, written(Y, tick, 3)]);
  box.left = 16 + 9 * Math.max(2, ...labels.map(([, text]) => text.length));
  for (const [tick, text] of labels) {
    add(chart, "text", { x: box.left - 6, y: down(standard(Y, tick)) + 4, "text-anchor": "end" }, text);
  }
  for (const tick of ticks(X, written(X, fit.mean[X], 3).length > 7 ? 3 : 6)) {
    const x = across(standard(X, tick)), anchor = x > box.right - 35 ? "end" : "middle";
    add(chart, "text", { x, y: box.bottom + 17, "text-anchor": anchor }, written(X, tick, 3));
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

function draw() {
  set(own, ends(line));
  residuals.forEach((residual, i) => set(residual, { y2: down(heightAt(fit.points[i][X])) }));
  handles.forEach((handle, i) => set(handle, { cy: clamped(down(heightAt(grips[i])), box.top, box.bottom) }));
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

function predict() {
  const given = byId("at").valueAsNumber / (fit.isDate[X] ? DAY : 1);
  const x = standard(X, given), y = fit.r * x, show = (value) => written(Y, natural(Y, value), 4);
  let answer = `The best line predicts ${fit.y} = ${show(y)}.`;
  if (fit.band) {
    const [a, b, c] = fit.band.quadratic, reach = Math.sqrt(Math.max(a + b * x + c * x * x, 0));
    answer += ` The ${fit.band.level} interval for ${fit.band.of} is ${show(y - reach)} to ${show(y + reach)}.`;
  }
  if (fit.spanIsKnown && (given < fit.span[0] || given > fit.span[1])) {
    answer += " That is outside the data, where the line may not hold.";
  }
  byId("prediction").textContent = Number.isFinite(y) ? answer : `Type a value of ${fit.x}.`;
}

byId("at").addEventListener("input", predict);
byId("at").value = written(X, fit.mean[X], 2).replace(" ", "T");
predict();
draw();
byId("explorer").hidden = false;
