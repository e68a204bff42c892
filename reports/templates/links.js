// Links between pages carry the reader's filters, so that a metric's page leads back to the same view.
function carryFilters() {
  for (const link of document.querySelectorAll('a[href*=".html"]')) {
    link.dataset.href ??= link.getAttribute("href");
    if (!link.dataset.href.includes("?")) link.href = link.dataset.href.replace(".html", () => `.html${location.search}`);
  }
}
if (location.search) carryFilters();
