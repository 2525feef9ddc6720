// A slope that runs straight between knots, against the ideal one for two groups of domains.

import {
  argmin,
  clamp,
  levelAt,
  levelGrid,
  levelPosition,
  linspace,
  tailSize,
  times,
} from "../maths.js";
import { brief, number, ticksAt } from "../panel.js";

/** @typedef {{n_domains: number, unusual: number, spacing: string, knots: number[][]}} State */

/** @type {(state: State, lam: number) => number} */
const idealSlope = ({ n_domains, unusual }, lam) =>
  Math.min(unusual / tailSize(lam, n_domains), 0.5);

/** @type {(state: State, lam: number) => number} */
const position = ({ spacing, n_domains }, lam) =>
  spacing === "log" ? levelPosition(lam, n_domains) : lam;

/** @type {(state: State, position: number) => number} */
const level = ({ spacing, n_domains }, x) =>
  spacing === "log" ? levelAt(x, n_domains) : x;

/** @type {(state: State, lam: number) => number} */
export function modelSlope(state, lam) {
  const after = Math.max(
    1,
    state.knots.findIndex(([at]) => at >= lam),
  );
  const [[lam0, y0], [lam1, y1]] = [state.knots[after - 1], state.knots[after]];
  const [x, x0, x1] = [lam, lam0, lam1].map((each) => position(state, each));
  return x1 > x0 ? y0 + ((y1 - y0) * (x - x0)) / (x1 - x0) : y1;
}

/** @type {(state: State, lam: number) => number} */
export function regret(state, lam) {
  const k = tailSize(lam, state.n_domains);
  const score = (/** @type {number} */ slope) => {
    const worse = slope < 0.5 ? state.unusual : state.n_domains - state.unusual;
    const [share, miss] = [Math.min(worse / k, 1), Math.max(slope, 1 - slope)];
    return share * miss ** 2 + (1 - share) * (1 - miss) ** 2;
  };
  return score(modelSlope(state, lam)) - score(idealSlope(state, lam));
}

/** Make a change, and spread the knots along the ideal curve. @type {(state: State, change: object, count?: number) => object} */
function spread(state, change, count = state.knots.length) {
  const next = { ...state, ...change };
  const levels = linspace(0, 1, count).map((x) => level(next, x));
  return { ...change, knots: levels.map((lam) => [lam, idealSlope(next, lam)]) };
}

/** @type {(state: State, i: number, x: number, y: number) => object} */
function moveKnot(state, i, x, y) {
  const [[before], [lam0, y0], [after]] = [-1, 0, 1].map(
    (j) => state.knots[i + j] ?? [],
  );
  const inner = before !== undefined && after !== undefined;
  const lam = inner ? clamp(level(state, x), before + 1e-6, after - 1e-6) : lam0;
  // The ideal curve is sticky, so that a knot can slide along it.
  const slides = y === y0 && Math.abs(y0 - idealSlope(state, lam0)) < 1e-9;
  const sticks = slides || Math.abs(y - idealSlope(state, lam)) < 0.0099;
  return { knots: state.knots.with(i, [lam, sticks ? idealSlope(state, lam) : y]) };
}

/** @type {import("../mount.js").Figure<State>} */
export const figure = {
  draw(stage, state) {
    const { n_domains: d, unusual, spacing, knots } = state;
    const counts = times(Math.min(49, Math.floor(d / 2)), (i) => i + 1);
    stage.slider("Unusual domains", counts, unusual, (n) =>
      spread(state, { unusual: n }),
    );
    stage.slider("All domains", [10, 20, 50, 100, 250, 1000], d, (n) =>
      spread(state, { n_domains: n, unusual: Math.min(unusual, n / 2) }),
    );
    const sizes = times(40, (i) => i + 2);
    stage.slider("Knots", sizes, knots.length, (n) => spread(state, {}, n));
    for (const [label, kind] of [
      ["Even in λ", "even"],
      ["Even in u", "log"],
    ])
      stage.button(label, () => spread(state, { spacing: kind }), {
        pressed: spacing === kind,
      });

    const levels = [
      ...linspace(0, 1, 201),
      ...levelGrid(d, 201),
      ...knots.map(([at]) => at),
    ];
    levels.sort((a, b) => a - b);
    const xs = levels.map((lam) => position(state, lam));
    const marks = [0, 0.5, 0.9, 0.99].filter((lam) => lam <= 1 - 1 / d + 1e-9);
    /** @type {import("../panel.js").Axis} */
    const x = { label: "Risk level λ", range: [0, 1] };
    if (spacing === "log") {
      x.label = "Risk level λ, placed by u";
      x.ticks = marks.map((lam) => [position(state, lam), brief(lam)]);
    }
    const top = Math.max(0.6, ...knots.map(([, y]) => y));
    const slopes = stage.panel({
      title: "Drag the knots",
      key: [
        ["Ideal", { dashed: true }],
        ["The model", { colour: "model" }],
      ],
      x,
      y: { label: "Slope", range: [0, top] },
    });
    slopes.curve(
      xs,
      levels.map((lam) => modelSlope(state, lam)),
      { colour: "model", width: 2.5 },
    );
    slopes.curve(
      xs,
      levels.map((lam) => idealSlope(state, lam)),
      { dashed: true, width: 1.5 },
    );
    for (const [i, [lam, slope]] of knots.entries())
      slopes.handle({
        label: `Knot ${i + 1}`,
        value: `slope ${brief(slope)} at level ${brief(lam)}`,
        colour: "model",
        at: [position(state, lam), slope],
        step: [i === 0 || i === knots.length - 1 ? 0 : 0.005, 0.01],
        move: (across, up) => moveKnot(state, i, across, up),
      });

    const regrets = levels.map((lam) => regret(state, lam));
    const worst = argmin(regrets.map((r) => -r));
    const panel = stage.panel({
      title: "What each operator loses",
      key: [],
      x,
      y: {
        label: "Regret (square-root scale)",
        range: [0, Math.max(0.25, regrets[worst])],
        root: true,
        ticks: ticksAt([
          0,
          0.01,
          0.05,
          0.1,
          0.2,
          ...(regrets[worst] > 0.5 ? [0.5] : []),
        ]),
      },
    });
    panel.under(xs, regrets, "tail", 0.25);
    panel.curve(xs, regrets, { colour: "tail" });

    if (regrets[worst] < 1e-9) return "The model is ideal at every level.";
    if (regrets[worst] < 1e-3) return "The maximum regret is below 0.001.";
    return `The maximum regret is ${number(regrets[worst])}, at λ = ${brief(levels[worst])}. \
There the tail is ${brief(tailSize(levels[worst], d))} of the ${d} domains.`;
  },
};
