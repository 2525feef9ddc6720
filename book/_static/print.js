// Paper cannot be clicked, so the solutions are open on it. And it is white.

addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("article details:not([class], [open])");
  for (const fold of closed) fold.toggleAttribute("open");
  const { dataset } = document.documentElement;
  const { theme } = dataset;
  dataset.theme = "light";
  const restore = () => {
    dataset.theme = theme;
    for (const fold of closed) fold.removeAttribute("open");
  };
  addEventListener("afterprint", restore, { once: true });
});
