// Some gradients in the plane, an average of them, and who gains from a step against it.

import { dot, linspace, minNormWeights, mix } from "../maths.js";
import { brief, number, roundUp } from "../panel.js";
import { barAxis, hullPanel, lengthInWords, roomFor } from "../plots.js";

/** Where added gradients appear, in units of the longest that was given. */
const ADDED = [
  [0.35, 0.75],
  [0.75, -0.2],
  [-0.1, 0.6],
  [0.9, 0.6],
];

/** @type {import("../mount.js").Figure<{gradients: number[][], q: number | null}>} */
export const figure = {
  draw(stage, { gradients, q }, given) {
    const last = gradients.length - 1;
    const weights =
      q === null
        ? minNormWeights(gradients)
        : gradients.map((_, i) => (i < last ? (1 - q) / last : q));
    const reach = Math.max(...given.gradients.flat().map(Math.abs)) || 1;
    const added = ADDED.map((point) => mix([reach], [point]));

    const label = `Weight q on level ${last}`;
    stage.slider(
      label,
      linspace(0, 1, 101),
      weights[last],
      (x) => ({ q: x }),
      weights[last].toFixed(2),
    );
    const plain = 1 / gradients.length;
    stage.button("Plain average", () => ({ q: plain }), { pressed: q === plain });
    stage.button("Shortest average", () => ({ q: null }), { pressed: q === null });
    const more = [...gradients, added[(last - 1) % added.length]];
    stage.button("Add a level", () => ({ gradients: more, q: null }), {
      disabled: last >= 5,
    });

    const view = [...given.gradients, ...added, [-reach / 4, -reach / 4]];
    const plane = hullPanel(
      stage,
      "Drag the tips of the gradients",
      gradients,
      view,
      weights,
    );
    const v = mix(weights, gradients);
    const rates = gradients.map((gradient) => dot(gradient, v));
    const losers = rates.flatMap((rate, i) => (rate < -1e-9 * reach ** 2 ? [i] : []));
    const step = roundUp(reach / 40);
    for (const [i, gradient] of gradients.entries()) {
      const colour = losers.includes(i) ? "tail" : "guide";
      plane.line([[0, 0], gradient], { colour, width: 1.3 });
      plane.handle({
        label: `Gradient of level ${i}`,
        value: gradient.map(brief).join(", "),
        letter: String(i),
        colour,
        at: gradient,
        step: [step, step],
        move: (x, y) => ({ gradients: gradients.with(i, [x, y]) }),
      });
    }

    const names = weights.map((w, i) =>
      last < 4 ? `${i}: ${w.toFixed(2)}` : String(i),
    );
    const bars = stage.panel({
      title: "Who gains from a step against v?",
      key: [
        ["Gains", { colour: "model", width: 7 }],
        ["Loses", { colour: "tail", width: 7 }],
        ["Length²", { dashed: true, width: 1.5 }],
      ],
      x: barAxis(last < 4 ? "Level, and its weight in Q" : "Level", names),
      y: {
        label: "Rate of gain",
        range: roomFor([...rates, reach ** 2 / 2, -(reach ** 2) / 9]),
      },
    });
    for (const [i, rate] of rates.entries()) {
      bars.under(
        [i - 0.3, i + 0.3],
        [rate, rate],
        losers.includes(i) ? "tail" : "model",
      );
      bars.text([i, Math.max(rate, 0)], number(rate), { dy: -9 });
    }
    bars.rule(0, { colour: "guide", width: 1 });
    bars.rule(dot(v, v), { dashed: true, width: 1.5 });

    const Q = `Q = (${weights.map((w) => w.toFixed(2)).join(", ")})`;
    if (dot(v, v) < 1e-14 * reach ** 2)
      return `${Q} gives v = 0. The hull holds the origin, and nothing moves.`;
    const who =
      losers.length > 1
        ? `Levels ${losers.join(" and ")} lose`
        : `Level ${losers} loses`;
    const none =
      Math.min(...rates) > 1e-9 * reach ** 2 ? "Every level gains" : "No level loses";
    return `${Q} gives v = (${v.map(number).join(", ")}), so ${lengthInWords(v)}. ${losers.length ? who : none}.`;
  },
};
