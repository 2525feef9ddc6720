// Paper cannot be clicked, so the solutions are open on it.

addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("article details:not([class], [open])");
  for (const fold of closed) fold.toggleAttribute("open");
  const restore = () => {
    for (const fold of closed) fold.removeAttribute("open");
  };
  addEventListener("afterprint", restore, { once: true });
});
