// The best line through the origin for some clinics, each with a slope of its own.

import {
  bestPrediction,
  cvar,
  cvarWeights,
  dot,
  linspace,
  squaredErrors,
  sum,
} from "../maths.js";
import { brief, number, roundUp } from "../panel.js";
import { barAxis, letter, riskBars, roomFor, TAIL_KEY, tailInWords } from "../plots.js";

const DOSES = linspace(0.2, 2, 30);

/** @type {(slopes: number[], lam: number) => {slope: number, risks: number[]}} */
export function bestLine(slopes, lam) {
  const slope = bestPrediction(slopes, lam);
  const meanSquare = dot(DOSES, DOSES) / DOSES.length;
  return { slope, risks: squaredErrors(slope, slopes).map((e) => meanSquare * e) };
}

/**
 * The best line often makes two risks equal. Rounding would then decide which is in the
 * tail, and the colours would flicker; so tied clinics share their weight.
 * @type {(risks: number[], lam: number) => number[]}
 */
function sharedWeights(risks, lam) {
  const [weights, near] = [cvarWeights(risks, lam), 1e-9 * Math.max(...risks)];
  return risks.map((risk) => {
    const tied = weights.filter((_, j) => Math.abs(risks[j] - risk) <= near);
    return sum(tied) / tied.length;
  });
}

/** @type {import("../mount.js").Figure<{slopes: number[], lam: number}>} */
export const figure = {
  draw(stage, { slopes, lam }, given) {
    const { slope, risks } = bestLine(slopes, lam);
    const weights = sharedWeights(risks, lam);
    const range = roomFor(given.slopes.map((s) => 2 * s));
    stage.levelSlider(lam);

    const lines = stage.panel({
      title: "Drag a clinic up or down",
      key: [["The best line at this λ", { colour: "model", width: 4 }]],
      x: { label: "Dose", range: [0, 2] },
      y: { label: "Response", range },
    });
    const places = linspace(0.6, 1.95, slopes.length);
    const step = roundUp((range[1] - range[0]) / 250);
    for (const [i, own] of slopes.entries()) {
      const [colour, x] = /** @type {const} */ ([
        weights[i] > 1e-9 ? "tail" : "domain",
        places[i],
      ]);
      lines.curve([0, 2], [0, 2 * own], { colour, width: 1.3 });
      lines.handle({
        label: `Slope of clinic ${letter(i)}`,
        value: brief(own),
        letter: letter(i),
        colour,
        at: [x, x * own],
        step: [0, x * step],
        move(_, y) {
          const steepest = Math.max(range[0] / 2, Math.min(y / x, range[1] / 2));
          return { slopes: slopes.with(i, Number(steepest.toPrecision(10))) };
        },
      });
    }
    lines.curve([0, 2], [0, 2 * slope], { colour: "model", width: 4 });

    const highest = [given.slopes, slopes].flatMap((s) => bestLine(s, 0).risks);
    const bars = stage.panel({
      title: "The line's error in each clinic",
      key: [TAIL_KEY[0], ["Its mean", TAIL_KEY[1][1]]],
      x: barAxis(
        "Clinic",
        slopes.map((_, i) => letter(i)),
      ),
      y: { label: "Mean squared error", range: roomFor(highest) },
    });
    riskBars(bars, risks, lam, weights);

    return `Judged by ${tailInWords(lam, slopes.length, "clinics")}, the best slope is \
${number(slope)}. Its error is ${number(cvar(risks, 0))} in the average clinic, \
${number(cvar(risks, lam))} in the tail and ${number(cvar(risks, 1))} in the worst.`;
  },
};
