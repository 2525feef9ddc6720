// One question: an even model against an uneven one, and the level at which they tie.

import { cvar, cvarCurve, linspace, times } from "../maths.js";
import { brief, number } from "../panel.js";
import { LEVEL_AXIS, LEVELS, riskBars, TAIL_KEY } from "../plots.js";

/** @typedef {{even: number, high: number, low: number, n_high: number, lam: number}} State */

const D = 12;

/** @param {State} state */
function tie({ even, high, low, n_high }) {
  const [top, rest, count] =
    high >= low ? [high, low, n_high] : [low, high, D - n_high];
  const k = (count * (top - rest)) / (even - rest);
  if (even === top)
    return `They tie from λ = ${(top === rest ? 0 : 1 - count / D).toFixed(2)} on`;
  if (even > top || even <= rest || k > D)
    return "They never tie, so her answer would tell us nothing";
  return `They tie at λ = ${(1 - k / D).toFixed(2)}`;
}

/** @type {import("../mount.js").Figure<State>} */
export const figure = {
  draw(stage, state) {
    const { even, high, low, n_high, lam } = state;
    const uneven = times(D, (i) => (i < n_high ? high : low));
    const score = cvar(uneven, lam);
    stage.levelSlider(lam, linspace(0, 1, 61));
    stage.slider("B's bad hospitals", linspace(1, D - 1, D - 1), n_high, (n) => ({
      n_high: n,
    }));

    const bars = stage.panel({
      title: "Drag model B's risks",
      key: TAIL_KEY,
      x: { label: "Twelve hospitals", range: [-0.6, D - 0.4], ticks: [] },
      y: { label: "Risk", range: [0, 100] },
    });
    riskBars(bars, uneven, lam);
    const curves = stage.panel({
      title: "Drag model A's risk",
      key: [
        ["Model A", { colour: "model" }],
        ["Model B", { colour: "tail" }],
      ],
      x: LEVEL_AXIS,
      y: { label: "CVaR", range: [0, 100] },
    });
    curves.rule(even, { colour: "model" });
    curves.curve(LEVELS, cvarCurve(uneven, LEVELS), { colour: "tail" });
    curves.curve([lam, lam], [0, 100], { dashed: true, width: 1 });
    curves.dots([[lam, Math.min(even, score)]], { width: 9 });
    for (const [panel, name, label, x] of /** @type {const} */ ([
      [bars, "high", "B's risk in its bad hospitals", (n_high - 1) / 2],
      [bars, "low", "B's risk in the others", (n_high + D - 1) / 2],
      [curves, "even", "A's risk in every hospital", 0.15],
    ])) {
      const move = (/** @type {number} */ _, /** @type {number} */ y) => ({
        [name]: y,
      });
      panel.handle({
        label,
        value: brief(state[name]),
        at: [x, state[name]],
        step: [0, 1],
        move,
      });
    }

    const choice =
      Math.abs(score - even) < 1e-9
        ? "has no preference"
        : `prefers ${score > even ? "A" : "B"}`;
    return `At this level A scores ${number(even)} and B ${number(score)}, so she ${choice}. ${tie(state)}.`;
  },
};
