// Two models, and whether every mixture in the credal set prefers the same one.

import { cvar, mix } from "../maths.js";
import { brief, number } from "../panel.js";
import {
  barAxis,
  credalSet,
  letter,
  riskierThan,
  roomFor,
  simplexPanel,
  stepFor,
} from "../plots.js";

/** @type {(low: number, high: number) => string} */
function verdict(low, high) {
  if (low === 0 && high === 0) return "every mixture finds them equal";
  if (high <= 0) return "f is at least as good in every mixture";
  return low >= 0 ? "g is at least as good in every mixture" : "the mixtures disagree";
}

/** @type {import("../mount.js").Figure<{f: number[], g: number[], lam: number}>} */
export const figure = {
  draw(stage, state, given) {
    const { f, g, lam } = state;
    const gap = mix([1, -1], [f, g]);
    stage.levelSlider(lam);
    const simplex = simplexPanel(stage, "Which model has the lower risk?", [
      ["f", { colour: "model", width: 7, opacity: 0.4 }],
      ["g", { colour: "other", width: 7, opacity: 0.4 }],
      ["Credal set", { colour: "tail", width: 7 }],
    ]);
    simplex.area(riskierThan(mix([-1], [gap]), 0), "model", 0.2);
    simplex.area(riskierThan(gap, 0), "other", 0.35);
    credalSet(simplex, lam);

    const range = roomFor([...given.f, ...given.g]);
    const bars = stage.panel({
      title: "Drag the two profiles",
      x: barAxis("Domain", ["A", "B", "C"]),
      y: { label: "Risk", range },
    });
    for (const [name, colour, shift] of /** @type {const} */ ([
      ["f", "model", -0.19],
      ["g", "other", 0.19],
    ]))
      for (const [i, risk] of state[name].entries()) {
        bars.under([i + shift - 0.17, i + shift + 0.17], [risk, risk], colour, 0.6);
        bars.handle({
          label: `Risk of ${name} in domain ${letter(i)}`,
          value: brief(risk),
          letter: name,
          colour,
          at: [i + shift, risk],
          step: [0, stepFor(range)],
          move: (_, y) => ({ [name]: state[name].with(i, y) }),
        });
      }

    const [low, high] = [-cvar(mix([-1], [gap]), lam), cvar(gap, lam)].map((x) =>
      Math.abs(x) < 1e-12 * (range[1] - range[0]) ? 0 : x,
    );
    return `Over the credal set, the risk of f minus that of g runs from ${number(low)} \
to ${number(high)}: ${verdict(low, high)}.`;
  },
};
