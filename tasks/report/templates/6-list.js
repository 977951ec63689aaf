// Connects the form, the URL fragment and the table.
function initializeList(data) {
  const FIRST_PAGE_SIZE = 10, PAGE_SIZE = 50, MAX_PRINTED_ROWS = 2000;
  const form = document.forms.filters, table = getElement("watchlist"), section = getElement("organizations");
  const sortButtons = [...table.tHead.querySelectorAll("button")], runQuery = createQueryEngine(data);
  const isPartial = Boolean(getElement("partial"));
  form.reset();
  const defaults = {...Object.fromEntries(new FormData(form)), sort: "ranked", direction: "descending"};
  const getOption = (name) => form.elements[name].selectedOptions[0];
  const getDefaultDirection = (sort) => (["name", "runway_months"].includes(sort) ? "ascending" : "descending");
  let view, result, rowCountBeforePrint;

  function readFragment() {
    const choices = {sort: sortButtons.map((button) => button.dataset.sort), direction: ["ascending", "descending"]};
    const isValid = ([name, value]) =>
      name === "search" ||
      (Object.hasOwn(defaults, name) && (choices[name] ?? [...form.elements[name].options].map((option) => option.value)).includes(value));
    return {...defaults, ...Object.fromEntries([...new URLSearchParams(location.hash.slice(1))].filter(isValid))};
  }

  function describeResult() {
    const {indices, isSearch, ignoresFilters, excludedCount} = result, shownCount = table.tBodies.length;
    const nouns = isSearch ? ["match", "matches"] : {charities: ["charity", "charities"], core: ["charity", "charities"], others: ["other nonprofit"], all: ["organization"]}[view.type];
    const conditions = ignoresFilters ? [] : Object.keys(FILTER_COLUMNS).filter((name) => view[name]).map((name) => `${name === "size" ? "revenue" : name}: ${view[name]}`);
    if (!isSearch && view.type === "core") conditions.push(getOption("type").text.replace("Charities, ", ""));
    const scope = `${isPartial ? " on this page" : ""}${conditions.length ? ` (${conditions.join("; ")})` : ""}`;
    const sentences = [];
    if (indices.length) sentences.push(`${shownCount < indices.length ? `Showing ${formatNumber(shownCount)} of ` : ""}${formatCount(indices.length, ...nouns)}${scope}.`);
    else if (isSearch) sentences.push(`No match ${isPartial ? "on this page" : "in this region"}, which does not mean safe. The command “pulse990 lookup NAME” searches every filing read.`);
    else sentences.push(`No ${nouns[0]} is on this list${scope}.`);
    if (ignoresFilters) sentences.push("Your filters would hide every match, so they are not applied.");
    if (excludedCount) sentences.push(`${formatNumber(excludedCount)} more ${isSearch ? "outside your filters" : "of other types"}.`);
    return sentences.join(" ");
  }

  // Keeps the rows that are already there, so that open profiles stay open.
  function resizeTable(rowCount) {
    const showsRisk = result.isSearch || ["solvent", "all"].includes(view.list);
    for (const body of [...table.tBodies].slice(rowCount)) body.remove();
    table.append(...result.indices.slice(table.tBodies.length, rowCount).map((rowIndex) => createRow(data, rowIndex, view.outcome, showsRisk)));
    getElement("more").hidden = table.tBodies.length >= result.indices.length;
    getElement("count").textContent = describeResult();
  }

  function showView(newView) {
    view = newView;
    result = runQuery(view);
    for (const control of form.elements) if (control.value !== view[control.name]) control.value = view[control.name];
    const outcomeLabel = `chance of ${OUTCOME_LABELS[view.outcome].toLowerCase()}`;
    for (const button of sortButtons) {
      if (button.dataset.sort === "ranked") button.textContent = button.parentElement.dataset.label = capitalize(outcomeLabel);
      button.parentElement.ariaSort = button.dataset.sort === view.sort ? view.direction : null;
    }
    const sortLabel = sortButtons.find((button) => button.dataset.sort === view.sort).textContent.toLowerCase();
    const ordering = view.sort === "ranked" && view.direction === "descending" ? `Ranked by the ${outcomeLabel}.` : `Sorted by ${sortLabel}, ${view.direction}.`;
    const definition = view.outcome === defaults.outcome ? "" : getOption("outcome").dataset.description;
    getElement("list-title").textContent = result.isSearch ? `Search: ${view.search.trim()}` : getOption("list").text;
    getElement("list-description").textContent = `${result.isSearch ? "From every list and type." : getOption("list").dataset.description} ${ordering} ${definition}`;
    getElement("reset").hidden = !Object.keys(FILTER_COLUMNS).some((name) => view[name]);
    getElement("download").hidden = table.hidden = !result.indices.length;
    table.className = `ranked-by-${view.outcome}`;
    resizeTable(0);
    resizeTable(FIRST_PAGE_SIZE);
  }

  function changeView(changes) {
    showView({...view, ...changes});
    const parameters = new URLSearchParams(Object.entries(view).filter(([name, value]) => value !== defaults[name]));
    history.replaceState(null, "", `${location.href.split("#")[0]}${parameters.size ? `#${parameters}` : ""}`);
  }

  form.addEventListener("input", ({target: {name, value}}) =>
    changeView({[name]: value, ...(name === "outcome" && {sort: defaults.sort, direction: defaults.direction})}));
  for (const button of sortButtons) {
    const {sort} = button.dataset, getReverse = () => (view.direction === "ascending" ? "descending" : "ascending");
    button.addEventListener("click", () => changeView({sort, direction: sort === view.sort ? getReverse() : getDefaultDirection(sort)}));
  }
  for (const link of document.querySelectorAll(".tiles a")) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      changeView({...defaults, list: link.hash.split("=")[1]});
      section.scrollIntoView();
    });
  }
  getElement("reset").addEventListener("click", () => {
    changeView(Object.fromEntries(Object.keys(FILTER_COLUMNS).map((name) => [name, ""])));
    form.elements.search.focus();
  });
  getElement("more").addEventListener("click", () => {
    const shownCount = table.tBodies.length;
    resizeTable(shownCount + PAGE_SIZE);
    table.tBodies[shownCount].querySelector("button").focus();
  });
  getElement("download").addEventListener("click", () => {
    const href = URL.createObjectURL(new Blob([buildCsv(data, result.indices)], {type: "text/csv"}));
    Object.assign(document.createElement("a"), {href, download: `${section.dataset.region}-${result.isSearch ? "search" : view.list}.csv`}).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });
  addEventListener("beforeprint", () => {
    rowCountBeforePrint = table.tBodies.length;
    resizeTable(Math.max(rowCountBeforePrint, MAX_PRINTED_ROWS));
  });
  addEventListener("afterprint", () => resizeTable(rowCountBeforePrint));
  addEventListener("hashchange", () => showView(readFragment()));
  showView(readFragment());
  if (location.hash.includes("=")) section.scrollIntoView();
  section.dataset.ready = "";
}

loadTables().then(initializeList);
