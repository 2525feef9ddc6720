// CVaR of a profile: the tail, its weights, and the curve over all levels.

import { cvar, cvarCurve, cvarWeights, tailSize } from "../maths.js";
import { brief, number } from "../panel.js";
import { draggableRisks, LEVEL_AXIS, LEVELS, roomFor, tailInWords } from "../plots.js";

/** The sum as one would write it by hand. @type {(risks: number[], lam: number) => string} */
function working(risks, lam) {
  const k = tailSize(lam, risks.length);
  const terms = cvarWeights(risks, lam)
    .map((weight, i) => [weight * k, risks[i]])
    .filter(([part]) => part > 1e-9)
    .sort((a, b) => b[1] - a[1])
    .map(([part, risk]) => (part > 1 - 1e-9 ? "" : `${brief(part)} × `) + brief(risk));
  return terms.length > 8 ? "" : `(${terms.join(" + ")}) / ${brief(k)} = `;
}

/** @type {import("../mount.js").Figure<{risks: number[], lam: number}>} */
export const figure = {
  draw(stage, { risks, lam }, given) {
    const [range, value] = [roomFor(given.risks), cvar(risks, lam)];
    stage.levelSlider(lam);
    draggableRisks(stage, risks, lam, range);

    const panel = stage.panel({
      title: "From the mean to the worst",
      key: [["CVaR at every level", { colour: "tail" }]],
      x: LEVEL_AXIS,
      y: { label: "CVaR", range },
    });
    panel.curve(LEVELS, cvarCurve(risks, LEVELS), { colour: "tail" });
    panel.curve([0, lam, lam], [value, value, range[0]], { dashed: true, width: 1 });
    panel.handle({
      label: "Risk level λ, on the curve",
      value: lam.toFixed(2),
      at: [lam, value],
      step: [0.01, 0],
      move: (x) => ({ lam: x }),
    });
    return `The tail holds ${tailInWords(lam, risks.length, "domains")}. \
CVaR = ${working(risks, lam)}${number(value)}.`;
  },
};
