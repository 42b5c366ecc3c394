// Works out the trees that formula/export/tree.py describes. NaN stands for a missing value.
const DAY = 86400e3;

const FUNCTIONS = {
  "+": (...parts) => parts.reduce((a, b) => a + b),
  "*": (...parts) => parts.reduce((a, b) => a * b),
  "-": (a, b) => a - b,
  "/": (a, b) => a / b,
  "^": (a, b) => (a === 1 && !Number.isNaN(b) ? 1 : a ** b),
  negative: (a) => -a,
  normal: (a) => normalBelow(a),
  "==": (a, b) => +(a === b),
  "!=": (a, b) => +(a !== b),
  "<": (a, b) => +(a < b),
  "<=": (a, b) => +(a <= b),
  ">": (a, b) => +(a > b),
  ">=": (a, b) => +(a >= b),
  not: (a) => +!a,
};

const DATE_PARTS = {
  year: (date) => date.getUTCFullYear(),
  quarter: (date) => Math.floor(date.getUTCMonth() / 3) + 1,
  month: (date) => date.getUTCMonth() + 1,
  weekday: (date) => ((date.getUTCDay() + 6) % 7) + 1,
  hour: (date) => date.getUTCHours(),
};

function evaluate(tree, cells) {
  if (!Array.isArray(tree)) return tree ?? NaN;
  const [name, ...operands] = tree, value = (operand) => evaluate(operand, cells);
  if (name === "label") return cells.get(operands[0]);
  if (["number", "boolean", "date"].includes(name)) return Number(cells.get(operands[0]));
  if (name in DATE_PARTS) return DATE_PARTS[name](new Date(Math.round(cells.get(operands[0]) * DAY)));
  if (name === "lookup") {
    const [subject, keys, values, otherwise] = operands, key = value(subject), place = keys.indexOf(key);
    return Number.isNaN(key) ? NaN : value(place < 0 ? otherwise : values[place]);
  }
  if (name === "case") {
    const place = operands.findIndex((operand, i) => i % 2 === 0 && value(operand));
    return place < 0 ? NaN : value(operands[place + 1]);
  }
  const values = operands.map(value), isMissing = values.some(Number.isNaN);
  if (name === "and") return values.includes(0) ? 0 : isMissing ? NaN : 1;
  if (name === "or") return values.some(Boolean) ? 1 : isMissing ? NaN : 0;
  return isMissing ? NaN : (FUNCTIONS[name] ?? Math[name])(...values);
}

const readsCell = (tree) => Array.isArray(tree) && (typeof tree[1] === "string" || tree.some(readsCell));

const INVERSES = {
  log: Math.exp,
  log2: (y) => 2 ** y,
  log10: (y) => 10 ** y,
  log1p: Math.expm1,
  sqrt: (y) => (y < 0 ? NaN : y * y),
  negative: (y) => -y,
};

// The value of a response's one cell, when the response is y.
function solve(tree, y) {
  const [name, ...operands] = tree, place = operands.findIndex(readsCell);
  if (place < 0) return y;
  if (name in INVERSES) return solve(operands[0], INVERSES[name](y));
  const other = evaluate([name === "*" ? "*" : "+", ...operands.filter((_, i) => i !== place)]);
  const undone = { "+": y - other, "*": y / other, "-": place ? other - y : y + other, "/": y * other };
  return solve(operands[place], undone[name]);
}
