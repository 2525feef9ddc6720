// Time each move of a held mouse, from before its handlers until the frame is painted.

/** @type {number[]} */
const redraws = [];
Object.assign(window, { redraws });

addEventListener(
  "pointermove",
  ({ buttons }) => {
    if (!buttons) return;
    const start = performance.now();
    const { port1, port2 } = new MessageChannel();
    const painted = new Promise((done) => {
      port1.onmessage = () => done(redraws.push(performance.now() - start));
    });
    Object.assign(window, { painted });
    // A message sent from a frame's callback arrives after its layout and paint.
    requestAnimationFrame(() => port2.postMessage(0));
  },
  { capture: true },
);
