// The handler of a slider over pre-drawn frames. It looks only inside its own block, so
// that sliders cannot drive each other.

/** @param {HTMLInputElement} input */
export function showFrame(input) {
  const block = /** @type {Element} */ (input.parentElement);
  for (const image of block.querySelectorAll("img")) {
    const shown = image.dataset.frame === input.value;
    image.style.display = shown ? "" : "none";
    if (shown) input.ariaValueText = image.dataset.caption ?? "";
  }
  block.children[0].textContent = input.ariaValueText;
}
