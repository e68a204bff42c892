// Search, filter and sort. The choices live in the address, so that a team can bookmark its own view.
const form = document.querySelector("form");
const body = document.querySelector("#metrics tbody");
const metrics = [...body.rows].map((row, rank) => ({
  row,
  rank,
  name: row.querySelector("a").textContent,
  owner: row.cells[1].textContent,
  tags: [...row.querySelectorAll("span.chip")].map((chip) => chip.textContent),
  verdicts: row.dataset.verdicts.split(" "),
  rate: Number(row.dataset.rate),
}));
const alphabet = new Intl.Collator(undefined, { numeric: true });
const orders = {
  "": () => 0,
  name: (a, b) => alphabet.compare(a.name, b.name),
  owner: (a, b) => !a.owner - !b.owner || alphabet.compare(a.owner, b.owner),
  rate: (a, b) => b.rate - a.rate,
};

function show() {
  const { search, owner, tag, verdict, sort = "" } = Object.fromEntries(new FormData(form));
  const words = search.toLowerCase().split(" ");
  for (const metric of metrics) {
    const text = [metric.name, metric.owner, ...metric.tags].join(" ").toLowerCase();
    metric.row.hidden = !(
      words.every((word) => text.includes(word)) &&
      (!owner || metric.owner === owner) &&
      (!tag || metric.tags.includes(tag)) &&
      (!verdict || metric.verdicts.includes(verdict))
    );
  }
  body.append(...metrics.sort((a, b) => orders[sort](a, b) || a.rank - b.rank).map((metric) => metric.row));
  const shown = metrics.filter((metric) => !metric.row.hidden).length;
  document.querySelector("output").value = shown < metrics.length ? `${shown} of ${metrics.length}` : shown;
  document.querySelector("#no-match").hidden = shown > 0;
}

const bookmarked = new URLSearchParams(location.search);
for (const field of form.elements) {
  field.value = bookmarked.get(field.name) ?? "";
  if (field.selectedIndex < 0) field.selectedIndex = 0;
}
form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("input", () => {
  show();
  const address = new URL(location);
  address.search = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  history.replaceState(null, "", address);
});
form.hidden = false;
show();

// If the nightly run stops, nothing renders this page again, so only the reader's clock can tell that it is old.
const age = document.querySelector("#age");
const days = Math.floor((Date.now() - Date.parse(age.dataset.asOf)) / 86400000);
age.textContent = `This report shows the metrics as they stood ${days.toLocaleString("en")} days ago.`;
age.hidden = days <= Number(age.dataset.staleAfter);

for (const link of document.querySelectorAll(".tally a")) {
  link.addEventListener("click", () => (document.querySelector(link.hash).open = true));
}
