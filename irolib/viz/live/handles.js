// Dragging, by mouse, finger or key. The picture is replaced at each move, so the things
// that hold the pointer and the focus are plain elements that lie over it and stay.

import { argmin, clamp } from "./maths.js";
import { HEIGHT } from "./panel.js";

/** @import {Handle, Panel} from "./panel.js" */

const SVG = "http://www.w3.org/2000/svg";

/** @type {Record<string, number[]>} */
const ARROWS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowDown: [0, -1],
  ArrowUp: [0, 1],
};

/** A place in the page for one panel after another. */
export class Slot {
  element = document.createElement("div");
  #picture = this.element.appendChild(document.createElementNS(SVG, "svg"));
  /** @type {string[]} */ #layers = [];
  #id = `iro-clip-${Math.random().toString(36).slice(2)}`;
  /** @type {HTMLElement[]} */ #grips = [];
  /** @type {Panel} */ #panel;
  /** @type {{index: number, offset: number[]} | null} */ #held = null;
  #change;

  /** @param {Panel} panel @param {(values: object) => void} change */
  constructor(panel, change) {
    this.#panel = panel;
    this.#change = change;
    this.element.className = "iro-slot";
    this.element.onpointerdown = (event) => this.#grab(event);
    this.element.onpointermove = (event) => this.#drag(event);
    this.element.onlostpointercapture = () => {
      this.#held = null;
    };
  }

  /** @param {Panel} panel */
  show(panel) {
    this.#panel = panel;
    const picture = Object.assign(this.#picture, {
      role: "img",
      ariaLabel: panel.axes.title,
    });
    const viewBox = `0 0 ${panel.width} ${HEIGHT}`;
    if (picture.getAttribute("viewBox") !== viewBox)
      picture.setAttribute("viewBox", viewBox);
    for (const [i, layer] of panel.layers(this.#id).entries()) {
      const group =
        picture.children[i] ?? picture.appendChild(document.createElementNS(SVG, "g"));
      if (layer !== this.#layers[i]) group.innerHTML = layer;
      this.#layers[i] = layer;
    }
    for (const grip of this.#grips.splice(panel.handles.length)) grip.remove();
    for (const [i, handle] of panel.handles.entries()) {
      this.#grips[i] ??= this.#newGrip(i);
      const grip = this.#grips[i];
      const [x, y] = panel.place(handle.at);
      const [across, up] = handle.step;
      const { range } = up ? panel.axes.y : panel.axes.x;
      Object.assign(grip, {
        title: handle.label,
        ariaLabel: handle.label,
        ariaValueText: handle.value,
        ariaValueNow: handle.at[up ? 1 : 0],
        ariaValueMin: range[0],
        ariaValueMax: range[1],
        ariaOrientation: up ? "vertical" : "horizontal",
      });
      const cursor = across && up ? "move" : up ? "ns-resize" : "ew-resize";
      Object.assign(grip.style, { left: `${x}px`, top: `${y}px`, cursor });
    }
  }

  /** @param {number} index */
  #newGrip(index) {
    const grip = this.element.appendChild(document.createElement("div"));
    Object.assign(grip, { className: "iro-grip", role: "slider", tabIndex: 0 });
    grip.onkeydown = (event) => {
      if (!(event.key in ARROWS)) return;
      event.preventDefault();
      const { at, step } = this.#panel.handles[index];
      const [x, y] = ARROWS[event.key].map((way) => way * (event.shiftKey ? 10 : 1));
      // A handle that moves along one axis answers to all four arrows.
      const ways = step[0] && step[1] ? [x, y] : [x + y, x + y];
      const to = ways.map((way, i) => (way ? at[i] + way * step[i] : null));
      this.#move(index, to);
    };
    return grip;
  }

  /** @param {PointerEvent} event */
  #pointer(event) {
    const { left, top } = this.element.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  /** @param {PointerEvent} event */
  #grab(event) {
    if (event.button !== 0 || !this.#grips.some((grip) => grip === event.target))
      return;
    event.preventDefault();
    // Grips may overlap: take the nearest, and not the one on top.
    const [x, y] = this.#pointer(event);
    const places = this.#panel.handles.map(({ at }) => this.#panel.place(at));
    const index = argmin(places.map(([a, b]) => Math.hypot(a - x, b - y)));
    this.#held = { index, offset: [places[index][0] - x, places[index][1] - y] };
    this.#grips[index].focus({ preventScroll: true });
    this.element.setPointerCapture(event.pointerId);
  }

  /** @param {PointerEvent} event */
  #drag(event) {
    if (!this.#held) return;
    const [{ index, offset }, [x, y]] = [this.#held, this.#pointer(event)];
    const panel = this.#panel;
    this.#move(index, [panel.x.from(x + offset[0]), panel.y.from(y + offset[1])]);
  }

  /** Go to the nearest whole step within the axes. @param {number} index @param {(number|null)[]} to */
  #move(index, to) {
    /** @type {Handle | undefined} */
    const handle = this.#panel.handles[index];
    if (!handle) return;
    const [x, y] = [this.#panel.axes.x, this.#panel.axes.y].map(({ range }, i) => {
      const [aim, step] = [to[i], handle.step[i]];
      if (aim === null || !step) return handle.at[i];
      const [low, high] = [range[0] / step - 1e-9, range[1] / step + 1e-9];
      const steps = clamp(Math.round(aim / step), Math.ceil(low), Math.floor(high));
      return Number((steps * step).toPrecision(12));
    });
    this.#change(handle.move(x, y));
  }
}
