// Drawings that several figures share.

import {
  cvar,
  cvarWeights,
  dot,
  linspace,
  minNormWeights,
  mix,
  tailSize,
} from "./maths.js";
import { brief, number, roundUp } from "./panel.js";

/** @import {Axis, Panel, Point} from "./panel.js" */
/** @import {Stage} from "./stage.js" */

/** @type {Axis} */
export const LEVEL_AXIS = { label: "Risk level λ", range: [0, 1] };

/** @type {(i: number) => string} */
export const letter = (i) => String.fromCharCode(65 + i);

/** @type {(label: string, names: string[]) => Axis} */
export const barAxis = (label, names) => ({
  label,
  range: [-0.6, names.length - 0.4],
  ticks: names.length > 14 ? [] : names.map((name, i) => [i, name]),
});

/** From 0 to a round number past the values. @type {(values: number[]) => number[]} */
export function roomFor(values) {
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
  const unit = roundUp((high - low) / 6);
  const bottom = low < 0 ? unit * Math.floor(low / unit - 0.01) : 0;
  return [bottom, unit * Math.ceil(high / unit + 0.01)];
}

/** A round step, about a hundredth of a range. @type {(range: number[]) => number} */
export const stepFor = ([low, high]) => roundUp((high - low) / 100);

/** @type {(lam: number, d: number, noun: string) => string} */
export function tailInWords(lam, d, noun) {
  const k = Number(tailSize(lam, d).toFixed(2));
  if (k === 1) return `the worst of ${d} ${noun}`;
  return k === d ? `all ${d} ${noun}` : `the worst ${k} of ${d} ${noun}`;
}

/**
 * Bars, each coloured over the part of its width that lies in the tail, under their CVaR.
 * @type {(panel: Panel, risks: number[], lam: number, weights?: number[]) => void}
 */
export function riskBars(panel, risks, lam, weights = cvarWeights(risks, lam)) {
  const k = tailSize(lam, risks.length);
  for (const [i, risk] of risks.entries()) {
    panel.under([i - 0.4, i + 0.4], [risk, risk], "domain");
    panel.under([i - 0.4, i - 0.4 + 0.8 * k * weights[i]], [risk, risk], "tail");
  }
  panel.rule(cvar(risks, lam), { dashed: true, width: 1.5 });
}

/** @type {[string, import("./panel.js").Pen][]} */
export const TAIL_KEY = [
  ["The tail", { colour: "tail", width: 7 }],
  ["Its mean, CVaR", { dashed: true, width: 1.5 }],
];

/**
 * A profile whose risks can be dragged, with each domain's weight under its name.
 * @type {(stage: Stage, risks: number[], lam: number, range: number[]) => void}
 */
export function draggableRisks(stage, risks, lam, range) {
  const weights = cvarWeights(risks, lam);
  const weighed = risks.length <= 4;
  const names = weights.map((w, i) => letter(i) + (weighed ? `: ${w.toFixed(2)}` : ""));
  const panel = stage.panel({
    title: "Drag the risks",
    key: TAIL_KEY,
    x: barAxis(weighed ? "Domain, and its weight" : "Domain", names),
    y: { label: "Risk", range },
  });
  riskBars(panel, risks, lam);
  riskHandles(panel, risks);
}

/** @type {(panel: Panel, risks: number[]) => void} */
export function riskHandles(panel, risks) {
  for (const [i, risk] of risks.entries())
    panel.handle({
      label: `Risk of domain ${letter(i)}`,
      value: brief(risk),
      at: [i, risk],
      step: [0, stepFor(panel.axes.y.range)],
      move: (_, y) => ({ risks: risks.with(i, y) }),
    });
}

/** The corners of a convex hull, in order. @type {(points: Point[]) => Point[]} */
export function outline(points) {
  const sorted = points.toSorted((a, b) => a[0] - b[0] || a[1] - b[1]);
  /** @type {(a: Point, b: Point, c: Point) => boolean} */
  const turnsLeft = (a, b, c) =>
    (b[0] - a[0]) * (c[1] - a[1]) > (b[1] - a[1]) * (c[0] - a[0]);
  return [sorted, sorted.toReversed()].flatMap((side) => {
    /** @type {Point[]} */
    const chain = [];
    for (const point of side) {
      while (chain.length > 1) {
        if (turnsLeft(chain[chain.length - 2], chain[chain.length - 1], point)) break;
        chain.pop();
      }
      chain.push(point);
    }
    return chain;
  });
}

const SIMPLEX = [
  [0, 0],
  [1, 0],
  [0.5, Math.sqrt(0.75)],
];

/** Where a mixture of three domains is drawn. @type {(weights: number[]) => Point} */
export const inSimplex = (weights) => mix(weights, SIMPLEX);

/** The part of the simplex whose risk is above a value. @type {(risks: number[], value: number) => Point[]} */
export const riskierThan = (risks, value) =>
  SIMPLEX.flatMap((corner, i) => {
    const j = (i + 1) % 3;
    const [here, there] = [risks[i] - value, risks[j] - value];
    const share = here / (here - there);
    const crossing = mix([1 - share, share], [corner, SIMPLEX[j]]);
    return [
      ...(here > 0 ? [corner] : []),
      ...(here > 0 !== there > 0 ? [crossing] : []),
    ];
  });

/** The riskier a mixture, the greyer. @type {(panel: Panel, risks: number[]) => void} */
export function shadeByRisk(panel, risks) {
  const values = linspace(Math.min(...risks), Math.max(...risks), 9);
  for (const value of values.slice(1, -1))
    panel.area(riskierThan(risks, value + 1e-12), "domain", 0.17);
}

/** @type {(stage: Stage, title: string, key: typeof TAIL_KEY) => Panel} */
export const simplexPanel = (stage, title, key) =>
  stage.panel({
    title,
    key,
    x: { range: [-0.12, 1.12] },
    y: { range: [-0.09, 0.94] },
    square: true,
    bare: true,
  });

/** @type {(panel: Panel, lam: number) => void} */
export function credalSet(panel, lam) {
  // Its corners are the worst mixtures for each ranking of the domains.
  const rankings = ["012", "021", "102", "120", "201", "210"];
  const worst = rankings.map((ranks) => cvarWeights([...ranks].map(Number), lam));
  const corners = outline(worst.map(inSimplex));
  panel.line([...SIMPLEX, SIMPLEX[0]], { colour: "guide", width: 1.5 });
  panel.area(corners, "tail", 0.2);
  panel.line(corners, { colour: "tail" });
  panel.dots([inSimplex([1 / 3, 1 / 3, 1 / 3])], { colour: "tail", width: 5 });
  for (const [i, corner] of SIMPLEX.entries())
    panel.text(corner, `All ${letter(i)}`, { dy: i < 2 ? 14 : -14 });
}

/**
 * Gradients in the plane, their hull, and an arrow to their average under some weights.
 * @type {(stage: Stage, title: string, gradients: Point[], view: Point[], weights?: number[]) => Panel}
 */
export function hullPanel(stage, title, gradients, view, weights) {
  const reach = Math.max(...view.flat().map(Math.abs)) || 1;
  const [x, y] = [0, 1].map((j) => {
    const values = [0, ...view.map((point) => point[j])];
    const range = [Math.min(...values) - reach / 5, Math.max(...values) + reach / 5];
    return { label: `Gradient in parameter ${j + 1}`, range };
  });
  /** @type {typeof TAIL_KEY} */
  const key = [
    ["The hull", { colour: "domain", width: 7 }],
    ["The average v", { colour: "model", width: 3 }],
  ];
  const panel = stage.panel({ title, key, x, y, square: true });
  panel.rule(0, { colour: "domain", width: 1 });
  panel.curve([0, 0], panel.axes.y.range, { colour: "domain", width: 1 });
  panel.area(outline(gradients), "domain", 0.6);
  panel.line(outline(gradients), { colour: "domain", width: 4 });
  const v = mix(weights ?? minNormWeights(gradients), gradients);
  panel.arrow(v, { colour: "model", width: 3 });
  panel.dots([v], { colour: "model", width: 7 });
  return panel;
}

/** @type {(v: number[]) => string} */
export const lengthInWords = (v) => `v has length ${number(Math.sqrt(dot(v, v)))}`;

/** Enough levels for a smooth curve. */
export const LEVELS = linspace(0, 1, 121);
