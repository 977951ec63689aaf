// Filters, searches, sorts and downloads `data.rows`. A view is the form's values, `sort` and `direction`.
const FILTER_COLUMNS = {state: "state", county: "county_label", sector: "sector", size: "size"};
const IGNORED_SEARCH_WORDS = new Set(["ein", "inc", "incorporated", "corp", "corporation", "llc", "ltd", "the", "and"]);

const normalizeText = (text) =>
  text.normalize("NFKD").toLowerCase().replace(/(?<=\d)\p{Pd}(?=\d)|['’.\p{M}]/gu, "").replace(/[^\p{L}\p{N}]+/gu, " ");

function parseSearchWords(search) {
  const words = normalizeText(search).split(" ").filter(Boolean);
  const distinctive = words.filter((word) => !IGNORED_SEARCH_WORDS.has(word));
  return distinctive.length ? distinctive : words;
}

function createQueryEngine({rows}) {
  const allIndices = Uint32Array.from(rows.ein.keys()), sortedIndices = new Map();
  const searchTexts = rows.ein.map((ein, index) => normalizeText(`${rows.name[index] ?? ""} ${rows.city[index] ?? ""} ${rows.state[index] ?? ""} ${ein}`));
  const isActive = (index) => rows.status[index] === "active";
  const hasRiskLevel = (level) => (index) => isActive(index) && rows.risk_level[index] === level;
  const lists = {
    watchlist: hasRiskLevel("high"),
    elevated: hasRiskLevel("elevated"),
    low: hasRiskLevel("low"),
    solvent: (index) => isActive(index) && rows.gap[index] >= 0,
    insolvent: (index) => isActive(index) && rows.gap[index] < 0,
    inactive: (index) => !isActive(index),
    all: () => true,
  };
  const types = {
    charities: (index) => rows.is_charity[index],
    core: (index) => !rows.kind[index],
    others: (index) => !rows.is_charity[index],
    all: () => true,
  };

  // Nulls are last in both directions, and ties keep the order of risk.
  function sortIndices(column, direction) {
    const values = column === "name" ? searchTexts : rows[column], sign = direction === "descending" ? -1 : 1;
    const isNull = (index) => rows[column][index] == null;
    const present = allIndices.filter((index) => !isNull(index));
    present.sort((a, b) => (values[a] < values[b] ? -sign : values[a] > values[b] ? sign : a - b));
    return [...present, ...allIndices.filter(isNull)];
  }

  function getSortedIndices(view) {
    const column = view.sort === "ranked" ? `p_${view.outcome}` : view.sort, key = `${column} ${view.direction}`;
    if (!sortedIndices.has(key)) sortedIndices.set(key, sortIndices(column, view.direction));
    return sortedIndices.get(key);
  }

  // A search covers every list and type, since a miss would read as "not at risk".
  return function runQuery(view) {
    const words = parseSearchWords(view.search), isSearch = words.length > 0;
    const filters = Object.entries(FILTER_COLUMNS).filter(([name]) => view[name]).map(([name, column]) => [rows[column], view[name]]);
    const passesFilters = (index) => filters.every(([column, value]) => column[index] === value);
    if (isSearch) {
      const isHit = searchTexts.map((text) => words.every((word) => text.includes(word)));
      const hits = getSortedIndices(view).filter((index) => isHit[index]), filteredHits = hits.filter(passesFilters);
      const ignoresFilters = hits.length > 0 && !filteredHits.length, indices = ignoresFilters ? hits : filteredHits;
      return {indices, isSearch, ignoresFilters, excludedCount: hits.length - indices.length};
    }
    const isListed = lists[view.list];
    const listed = getSortedIndices(view).filter((index) => isListed(index) && passesFilters(index));
    const indices = listed.filter(types[view.type]);
    return {indices, isSearch, ignoresFilters: false, excludedCount: listed.length - indices.length};
  };
}

// An apostrophe keeps a spreadsheet from running text as a formula.
const formatCsvCell = (value) =>
  typeof value === "string" ? `"${value.replace(/^(?=\s*[=+@-]|[\t\r])/, "'").replaceAll('"', '""')}"` : (value ?? "");

function buildCsv(data, indices) {
  const header = ["ein", "name", "city", "state", "county", "sector", "size", "kind", "status", "risk_level", "on_watchlist", "year", "forecast_year"];
  header.push(...Object.keys(OUTCOME_LABELS).map((name) => `p_${name}`));
  header.push("annual_revenue", "gap", "balance_mismatch", "runway_months", "runway_uses_gap", "reasons");
  const lines = indices.map((rowIndex) => {
    const organization = getOrganization(data, rowIndex);
    Object.assign(organization, {
      ein: formatEin(organization.ein),
      county: organization.county_label,
      on_watchlist: organization.p_distressed == null ? null : organization.isOnWatchlist,
      forecast_year: getForecastYear(data, organization),
      balance_mismatch: Boolean(organization.balance_mismatch),
      runway_uses_gap: Boolean(organization.runway_uses_gap),
      reasons: organization.hasProfile ? organization.reasons.join("; ") : "Not on this page: use pulse990 lookup",
    });
    return header.map((name) => formatCsvCell(organization[name])).join(",");
  });
  // The byte order mark makes Excel read UTF-8.
  return `\ufeff${[header.join(","), ...lines].join("\r\n")}\r\n`;
}
