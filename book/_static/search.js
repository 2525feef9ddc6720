// Make a search result quote the passage that matches, and land on it.

/** @type {Record<string, string>} */
const SYMBOLS = {
  ...{ alpha: "α", beta: "β", gamma: "γ", delta: "δ", Delta: "Δ", eta: "η" },
  ...{ theta: "θ", lambda: "λ", mu: "μ", xi: "ξ", rho: "ρ", sigma: "σ" },
  ...{ varphi: "φ", varepsilon: "ε", le: "≤", ge: "≥", ne: "≠", approx: "≈" },
  ...{ succeq: "⪰", cdot: "·", times: "×", pm: "±", dots: "…", sum: "Σ", sim: "~" },
  ...{ sqrt: "√", lVert: "‖", rVert: "‖", log: "log", max: "max", min: "min" },
};

/** @param {string} tex */
function withoutTex(tex) {
  return tex
    .replace(/\\t?frac(?:\{([^{}]*)\}|(\d))(?:\{([^{}]*)\}|(\d))/g, "$1$2/$3$4")
    .replace(/\\([A-Za-z]+|.)/g, (_, name) => SYMBOLS[name] ?? "")
    .replace(/[{}]/g, "");
}

/** @param {Element} block */
function plainText(block) {
  const text = (block.textContent ?? "").replace(/\\\(.*?\\\)/gs, withoutTex);
  return text.replace(/\s+/g, " ").replace(/#$/, "").trim();
}

/**
 * The block with the whole phrase, or else with most of its words. A heading or a bold
 * statement beats a mention, and what is in sight beats what is folded away.
 * @type {(page: Document, query: string, blocks: string) => Element | undefined}
 */
function bestBlock(page, query, blocks) {
  const phrase = query.toLowerCase().trim();
  const words = phrase.split(/\s+/);
  let [best, most] = [/** @type {Element | undefined} */ (undefined), 0];
  for (const block of page.querySelectorAll(`article :is(${blocks})`)) {
    const text = plainText(block).toLowerCase();
    const title = block.matches("h1, h2, h3, dt")
      ? block
      : block.querySelector("strong");
    const found = words.filter((word) => text.includes(word)).length / words.length;
    const named = title?.textContent?.toLowerCase().includes(phrase);
    const score = found + Number(text.includes(phrase)) + Number(named ?? false);
    const weight = block.closest("details, pre") ? 0.3 : 1;
    if (score * weight > most) [best, most] = [block, score * weight];
  }
  return best;
}

const PROSE = "h1, h2, h3, p, dt";

/** @type {(html: string, query: string, anchor: string) => HTMLElement} */
function excerpt(html, query, anchor) {
  const page = new DOMParser().parseFromString(html, "text/html");
  for (const part of page.querySelectorAll("details, .cell, .iro-source"))
    part.remove();
  const match = page.getElementById(anchor.slice(1)) ?? bestBlock(page, query, PROSE);
  const section = match?.matches("h1, h2, h3") ? match.parentElement : match;
  const block = section?.querySelector("p") ?? section;
  const text = block ? plainText(block) : "In the code, or in a solution.";
  const start = Math.max(0, text.toLowerCase().indexOf(query.toLowerCase()) - 120);
  const [before, after] = [start > 0, start + 240 < text.length].map((cut) =>
    cut ? "…" : "",
  );
  const textContent = before + text.slice(start, start + 240) + after;
  return Object.assign(document.createElement("p"), {
    className: "context",
    textContent,
  });
}

/** @param {HTMLElement} results @param {string} query */
function improveResults(results, query) {
  // @ts-expect-error Search is Sphinx's.
  Search.makeSearchSummary = (html, _, anchor) => excerpt(html, query, anchor ?? "");
  new MutationObserver(() => {
    for (const link of results.querySelectorAll("a"))
      if (!link.hash) link.search = String(new URLSearchParams({ find: query }));
  }).observe(results, { childList: true, subtree: true });
}

/** @param {string} query */
async function land(query) {
  const block = bestBlock(document, query, `${PROSE}, pre`);
  block?.closest("details")?.setAttribute("open", "");
  // Formulas and pictures above the match change the page's height as they arrive.
  await new Promise((loaded) => addEventListener("load", loaded));
  // @ts-expect-error MathJax is loaded only on pages with formulas.
  await window.MathJax?.startup?.promise;
  block?.scrollIntoView({ block: "center", behavior: "instant" });
}

addEventListener("DOMContentLoaded", () => {
  const asked = new URLSearchParams(location.search);
  const results = document.getElementById("search-results");
  if (results && asked.has("q")) improveResults(results, asked.get("q") ?? "");
  else if (asked.has("find")) land(asked.get("find") ?? "");
});
