// The credal set of three domains, and its worst mixture.

import { cvar, cvarWeights, tailSize } from "../maths.js";
import { number } from "../panel.js";
import {
  credalSet,
  draggableRisks,
  inSimplex,
  letter,
  roomFor,
  shadeByRisk,
  simplexPanel,
} from "../plots.js";

/** @type {import("../mount.js").Figure<{risks: number[], lam: number}>} */
export const figure = {
  draw(stage, { risks, lam }, given) {
    const weights = cvarWeights(risks, lam);
    stage.levelSlider(lam);
    const panel = simplexPanel(stage, "All mixtures: more grey is more risk", [
      ["Credal set", { colour: "tail", width: 7 }],
      ["Worst mixture", { width: 11 }],
    ]);
    shadeByRisk(panel, risks);
    credalSet(panel, lam);
    panel.dots([inSimplex(weights)], { width: 11 });
    draggableRisks(stage, risks, lam, roomFor(given.risks));

    const shares = weights.map((w, i) => `${w.toFixed(2)} of ${letter(i)}`).join(", ");
    return `No weight may exceed ${number(1 / tailSize(lam, 3))}. The worst mixture \
takes ${shares}, and has risk ${number(cvar(risks, lam))}.`;
  },
};
