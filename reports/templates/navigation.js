// Links between pages carry the reader's filters, so that a metric's page leads back to the same view.
function carryFilters() {
  for (const link of document.querySelectorAll('a[href*=".html"]')) {
    link.dataset.href ??= link.getAttribute("href");
    if (!link.dataset.href.includes("?")) link.href = link.dataset.href.replace(".html", () => `.html${location.search}`);
  }
}
if (location.search) carryFilters();

// Back returns to the folds that the reader had open. A browser restores the scroll position, but not those.
const folds = [...document.querySelectorAll("details")];
history.state?.open?.forEach((isOpen, place) => folds[place] && (folds[place].open = isOpen));
addEventListener("toggle", () => history.replaceState({ open: folds.map((fold) => fold.open) }, ""), true);
