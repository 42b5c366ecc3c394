// The prediction box. It follows inference/prediction.py and inference/scales.py.
const model = JSON.parse(document.getElementById("model").textContent);
const fields = [...document.querySelectorAll("#box input, #box select")];

// Each link's mean, and its slope.
const logistic = (x) => 1 / (1 + Math.exp(-x));
const LINKS = {
  identity: [(x) => x, () => 1],
  log: [Math.exp, Math.exp],
  inverse: [(x) => 1 / x, (x) => -1 / (x * x)],
  logit: [logistic],
  probit: [normalBelow],
  cloglog: [(x) => -Math.expm1(-Math.exp(x))],
};

const ordered = (a, b) => [Math.min(a, b), Math.max(a, b)];
const lengthOf = (triangle, x) =>
  Math.hypot(...triangle.map((row, i) => row.reduce((sum, entry, j) => sum + entry * x[i + j], 0)));

function standardError(answer, cells) {
  const { columns, root, negative, whole, blind, floor } = model.intervals;
  const values = columns.map((tree) => evaluate(tree, cells));
  const x = answer.multipliers.map((tree) => evaluate(tree, cells)).flatMap((by) => values.map((own) => by * own));
  const length = lengthOf(root, x);
  if (!whole) return length;
  const stderr = length && length * Math.sqrt(Math.max(1 - (lengthOf(negative, x) / length) ** 2, 0));
  return stderr < floor * lengthOf(whole, x) || lengthOf(blind, x) > lengthOf(whole, x) ? NaN : stderr;
}

function newObservation(fit, predictor, stderr, cells) {
  const { noise, reach, link } = model.intervals, weight = evaluate(noise.weight ?? 1, cells);
  if (!(weight > 0 && stderr >= 0)) return [NaN, NaN];
  if (!noise.distribution) {
    const half = Math.hypot(reach * stderr, noise.reach / Math.sqrt(weight));
    return [fit - half, fit + half];
  }
  if (noise.power && fit < 0) return [NaN, NaN];
  const own = noise.scale * (fit ** noise.power + (noise.theta && fit ** 2 / noise.theta));
  const variance = own / weight + (LINKS[link][1](predictor) * stderr) ** 2;
  if (!(variance > 0 && variance < Infinity)) return variance === 0 ? [fit, fit] : [NaN, NaN];
  const ends = [noise.tail, 1 - noise.tail].map((p) => QUANTILES[noise.distribution](p, fit, variance, noise.power));
  return noise.distribution === "count" && !noise.weight ? [Math.floor(ends[0]), Math.ceil(ends[1])] : ends;
}

function answered(answer, cells) {
  const found = { name: answer.name, fit: evaluate(answer.mean, cells) };
  if (!model.intervals) return found;
  const { reach, link, noise } = model.intervals;
  const predictor = evaluate(answer.predictor, cells), stderr = standardError(answer, cells);
  // A mean that cannot be negative becomes infinite where its inverse reaches 0.
  const least = model.intervals.hasEdge ? 0 : -Infinity;
  const mean = (x) => LINKS[link][0](Math.max(x, least));
  if (predictor < least) found.fit = Infinity;
  found.confidence = ordered(mean(predictor - reach * stderr), mean(predictor + reach * stderr));
  if (noise) found.prediction = newObservation(found.fit, predictor, stderr, cells);
  return found;
}

// The mean in the column's own units, by Duan's smearing, and the intervals' ends transformed back.
function inOriginalUnits({ name, fit, confidence, prediction }) {
  const { tree, shift, variance } = model.original, isRoot = tree[0] === "sqrt";
  const smeared = (y) => (variance ? Math.hypot(y + shift, Math.sqrt(variance)) : y + shift);
  const back = ([lower, upper]) => ordered(solve(tree, isRoot ? Math.max(lower, 0) : lower), solve(tree, upper));
  return {
    name: model.answers.length > 1 ? `${model.original.name}, for the ${name}` : model.original.name,
    fit: solve(tree, smeared(fit)),
    confidence: confidence && back([variance ? Math.max(confidence[0], -shift) : confidence[0], confidence[1]].map(smeared)),
    prediction: prediction && back(prediction),
  };
}

// As show/digits.py and show/text.py write them.
function digitsFor(value, [lower, upper] = []) {
  const size = Math.abs(value), reach = (upper - lower) / 2, place = (x) => Math.floor(Math.log10(x));
  if (lower === undefined) return 6;
  return size > 0 && reach > size * 1e-12 ? Math.min(Math.max(4, place(size) - place(reach) + 2), 12) : 4;
}

function numeral(value, digits) {
  if (model.isDate && !isNaN(new Date(value * DAY))) {
    return new Date(value * DAY).toISOString().slice(0, 16).replace("T", " ");
  }
  if (!Number.isFinite(value)) return value < 0 ? "minus infinity" : "infinity";
  if (Math.abs(value) >= 10 ** digits && Math.abs(value) < 1e9) return value.toFixed(0);
  const rounded = Number(value.toPrecision(digits));
  return Math.abs(rounded) >= Math.max(1e9, 10 ** digits) ? rounded.toExponential() : String(rounded);
}

function append(parent, tag, text) {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text }));
}

function write(parent, found) {
  const digits = digitsFor(found.fit, found.confidence), paragraph = append(parent, "p", "");
  paragraph.found = found;
  append(paragraph, "bdi", found.name);
  append(paragraph, "strong", ` = ${numeral(found.fit, digits)}.`);
  for (const [kind, what] of [["confidence", model.fitted], ["prediction", "a new observation"]]) {
    if (!found[kind]) continue;
    const interval = ` The ${model.intervals.level} interval for ${what}`;
    if (found[kind].some(Number.isNaN)) {
      append(paragraph, "span", `${interval} cannot be given here.`);
      continue;
    }
    const line = append(paragraph, "span", `${interval} is `);
    append(line, "data", found[kind].map((end) => numeral(end, digits)).join(" to ") + ".");
  }
}

function valueOf(field, input) {
  if (input.options) return input.options[field.selectedIndex][1];
  return field.valueAsNumber / (input.type === "number" ? 1 : DAY);
}

function predict() {
  const cells = new Map(model.inputs.map((input, i) => [input.name, valueOf(fields[i], input)]));
  const out = document.getElementById("prediction"), blank = [...cells].find(([, value]) => Number.isNaN(value));
  out.replaceChildren();
  if (blank) return append(out, "p", `Type a value of ${blank[0]}.`);
  const answers = model.answers.map((answer) => answered(answer, cells));
  const limits = model.limits.map(([tree, least, most]) => [evaluate(tree, cells), least, most]);
  if (answers.some(({ fit }) => Number.isNaN(fit)) || limits.some(([x]) => !Number.isFinite(x))) {
    return append(out, "p", "The fit has no prediction for these values.");
  }
  const original = model.original ? answers.map(inOriginalUnits).filter(({ fit }) => !Number.isNaN(fit)) : [];
  for (const found of [...original, ...answers]) write(out, found);
  if (limits.some(([x, least, most]) => x < least || x > most)) {
    append(out, "p", "That is outside the data, where the fit may not hold.").className = "caution";
  }
}

for (const field of fields) field.addEventListener("input", predict);
addEventListener("pageshow", predict);  // a browser may put back what was typed
predict();
document.getElementById("box").hidden = false;
