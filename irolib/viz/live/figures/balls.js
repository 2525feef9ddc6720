// Three credal sets of one level, each with its worst mixture.

import { cvarWeights, dot, linspace, mix, sum, tailSize } from "../maths.js";
import { number } from "../panel.js";
import {
  barAxis,
  credalSet,
  inSimplex,
  riskHandles,
  roomFor,
  shadeByRisk,
  simplexPanel,
} from "../plots.js";

/** @type {{name: string, order: number, colour: import("../panel.js").Colour}[]} */
const BALLS = [
  { name: "CVaR", order: Infinity, colour: "tail" },
  { name: "χ²", order: 2, colour: "model" },
  { name: "KL", order: 1, colour: "other" },
];

/** How many domains a mixture spreads over, by order 1 or 2. @type {(w: number[], order: number) => number} */
const spreadOf = (w, order) =>
  order === 2 ? 1 / dot(w, w) : Math.exp(-sum(w.map((x) => x && x * Math.log(x))));

/**
 * Follow a path from the even mix, at 0, until it leaves the ball or ends, at 1.
 * @type {(path: (t: number) => number[], lam: number, order: number) => number[]}
 */
function lastInBall(path, lam, order) {
  let [low, high] = [0, 1];
  for (let i = 0; i < 32; i++) {
    const middle = (low + high) / 2;
    const w = path(middle);
    if (spreadOf(w, order) >= tailSize(lam, w.length)) low = middle;
    else high = middle;
  }
  return path(low);
}

/** @type {(risks: number[], lam: number, order: number) => number[]} */
function worstInBall(risks, lam, order) {
  if (order === Infinity) return cvarWeights(risks, lam);
  const top = Math.max(...risks);
  const span = top - Math.min(...risks) || 1;
  const tilted = (/** @type {number} */ t) => {
    const logits = risks.map((risk) => (Math.exp(60 * t - 20) * (risk - top)) / span);
    const sizes = logits.map((x) => (order === 2 ? Math.max(1 + x, 0) : Math.exp(x)));
    return sizes.map((size) => size / sum(sizes));
  };
  return lastInBall(tilted, lam, order);
}

/** Walk round the simplex, and pull each point in to the ball. @type {(lam: number, order: number) => number[][]} */
function edgeOfBall(lam, order) {
  const even = [1 / 3, 1 / 3, 1 / 3];
  return [0, 1, 2].flatMap((side) =>
    linspace(0, 1, 41).map((share) => {
      const far = [0, 0, 0].with(side, 1 - share).with((side + 1) % 3, share);
      return inSimplex(lastInBall((t) => mix([1 - t, t], [even, far]), lam, order));
    }),
  );
}

/** @type {import("../mount.js").Figure<{risks: number[], lam: number}>} */
export const figure = {
  draw(stage, { risks, lam }, given) {
    stage.levelSlider(lam);
    /** @type {[string, import("../panel.js").Pen][]} */
    const key = BALLS.map(({ name, colour }) => [name, { colour }]);
    const simplex = simplexPanel(stage, "Three sets, and their worst mixtures", key);
    shadeByRisk(simplex, risks);
    credalSet(simplex, lam);

    const bars = stage.panel({
      title: "Drag the risks",
      key,
      x: barAxis("Domain", ["A", "B", "C"]),
      y: { label: "Risk", range: roomFor(given.risks) },
    });
    for (const [i, risk] of risks.entries())
      bars.under([i - 0.4, i + 0.4], [risk, risk], "domain");
    riskHandles(bars, risks);

    const scores = BALLS.map(({ name, order, colour }) => {
      const worst = worstInBall(risks, lam, order);
      if (order < Infinity) simplex.line(edgeOfBall(lam, order), { colour });
      simplex.dots([inSimplex(worst)], { colour, width: 9 });
      bars.rule(dot(worst, risks), { colour });
      return `${name} ${number(dot(worst, risks))}`;
    });
    return `Each set holds the mixtures that spread over at least \
${number(tailSize(lam, 3))} domains. Their worst risks: ${scores.join(", ")}.`;
  },
};
