// The quantiles of a new response, as estimators/glm/quantiles.py gives them.

function logGamma(x) {  // Stirling's series
  if (x < 15) return logGamma(x + 1) - Math.log(x);
  const r = 1 / (x * x), rest = (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r / 1680))) / x;
  return (x - 0.5) * Math.log(x) - x + 0.5 * Math.log(2 * Math.PI) + rest;
}

// a1 / (b1 + a2 / (b2 + ...)), by Lentz's method. `term` gives [a, b].
function fraction(term) {
  let value = 1e-150, c = value, d = 0;
  for (let k = 1; k < 1e5; k++) {
    const [a, b] = term(k);
    d = 1 / (b + a * d || 1e-150);
    c = b + a / c || 1e-150;
    value *= c * d;
    if (!(Math.abs(c * d - 1) > 1e-15)) break;
  }
  return value;
}

// The regularised incomplete gamma function and its complement (Abramowitz and Stegun, 6.5.29 and 6.5.31).
function gammaTails(a, x) {
  if (x === Infinity) return [1, 0];
  if (a > 1e8) {  // Wilson and Hilferty (1931)
    const z = (Math.cbrt(x / a) - 1 + 1 / (9 * a)) * 3 * Math.sqrt(a);
    return [normalBelow(z), normalBelow(-z)];
  }
  const front = Math.exp(a * Math.log(x) - x - logGamma(a));
  if (x > a + 1) {
    const above = front * fraction((k) => [k > 1 ? (k - 1) * (a - k + 1) : 1, x - a + 2 * k - 1]);
    return [1 - above, above];
  }
  let term = 1 / a, sum = term;
  for (let k = 1; term > 1e-17 * sum; k++) sum += term *= x / (a + k);
  return [front * sum, 1 - front * sum];
}

// The regularised incomplete beta function (Abramowitz and Stegun, 26.5.8).
function betaBelow(a, b, x, y = 1 - x) {
  if (x > (a + 1) / (a + b + 2) && y <= (b + 1) / (a + b + 2)) return 1 - betaBelow(b, a, y, x);
  const front = Math.exp(a * Math.log(x) + b * Math.log(y) + logGamma(a + b) - logGamma(a) - logGamma(b)) / a;
  return front * fraction((k) => {
    const m = (k - 1) >> 1, top = k % 2 ? m * (b - m) : -(a + m) * (a + b + m);
    return [k > 1 ? (top * x) / ((a + k - 2) * (a + k - 1)) : 1, 1];
  });
}

function normalBelow(z) {
  const tail = gammaTails(0.5, (z * z) / 2)[1] / 2;
  return z < 0 ? tail : 1 - tail;
}

// The least x at which `below` reaches p, which is no more than `high`.
function quantile(below, p, low, high, isWhole = false) {
  for (let halvings = 0; halvings < 1200; halvings++) {
    const middle = isWhole ? Math.floor((low + high) / 2) : (low + high) / 2;
    if (!(middle > low && middle < high)) break;
    if (below(middle) < p) low = middle;
    else high = middle;
  }
  return high;
}

const cantelli = (p, mean, variance) => mean + Math.sqrt((variance * p) / (1 - p));

const QUANTILES = {
  normal: (p, mean, variance) => mean + Math.sqrt(variance) * quantile(normalBelow, p, -40, 40),
  gamma(p, mean, variance) {
    const scale = variance / mean;
    return quantile((x) => gammaTails(mean / scale, x / scale)[0], p, 0, cantelli(p, mean, variance));
  },
  count(p, mean, variance) {
    const ratio = variance / mean, step = ratio < 1 - 1e-8 ? ratio : 1;
    const below = ratio > 1 + 1e-8
      ? (k) => betaBelow(mean / (ratio - 1), k + 1, 1 / ratio, (ratio - 1) / ratio)
      : (k) => gammaTails(k + 1, mean / step)[1];
    return step * quantile(below, p, -1, Math.ceil(cantelli(p, mean, variance) / step), true);
  },
  compound_poisson(p, mean, variance, power) {
    const events = mean ** 2 / (variance * (2 - power)), shift = mean * (1 - 2 / power);
    if (Math.exp(-events) >= p) return 0;
    if (events >= 30) return shift + QUANTILES.gamma(p, mean - shift, variance);
    const scale = ((power - 1) * variance) / mean, shape = (2 - power) / (power - 1);
    function below(x) {
      let chance = Math.exp(-events), sum = chance;
      for (let n = 1; n < 100; n++) sum += (chance *= events / n) * gammaTails(n * shape, x / scale)[0];
      return sum;
    }
    return quantile(below, p, 0, cantelli(p, mean, variance));
  },
};
