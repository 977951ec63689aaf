// An organization's row in the list, and the profile that it opens.
const STATUS_TAGS = {final: "filed a final return", revoked: "exemption revoked", overdue: "no recent filing"};
const HISTORY_FOOTNOTES = {
  reconstructed: ["*", "From the next return's prior-year columns."],
  balance_mismatch: ["†", "Filed net assets differ from assets less liabilities, which is what is shown."],
  is_short_year: ["‡", "A short year, scaled to twelve months."],
};
const OUTCOME_LABELS = Object.fromEntries([...document.forms.filters.elements.outcome.options].map((option) => [option.value, option.text]));

const formatMarked = (text, record, flag) => text + (record[flag] ? HISTORY_FOOTNOTES[flag][0] : "");
const getForecastYear = (data, organization) => organization.year + data.metadata.horizon;

// Never rounds up into the next revenue band.
function formatRevenue(data, revenue) {
  const rounded = Number(revenue.toPrecision(3));
  return (rounded > revenue && data.metadata.sizeBounds.includes(rounded) ? formatDollarsDown : formatDollars)(revenue);
}

function listTags(organization, showsRisk) {
  const {status, gap, risk_level: riskLevel, kind, isOnWatchlist} = organization;
  const standing = STATUS_TAGS[status] ?? (gap < 0 ? "already insolvent" : riskLevel && `${riskLevel} risk`);
  const membership = "distressed" in OUTCOME_LABELS && (isOnWatchlist ? "On the watchlist" : "Not on the watchlist");
  return [showsRisk && membership, (showsRisk || status !== "active") && standing, kind].filter(Boolean);
}

function createRow(data, rowIndex, outcome, showsRisk) {
  const organization = getOrganization(data, rowIndex), probability = organization[`p_${outcome}`];
  const runway = organization.runway_months;
  const body = fillTemplate("row-template", {
    name: organization.name?.trim() || "Name unknown",
    location: [organization.city, organization.state].filter(Boolean).join(", ") || "Location unknown",
    ein: formatEin(organization.ein),
    reason: organization.reasons[0]?.split(" (")[0] ?? "",
    ranked: formatProbability(probability),
    year: `for FY ${getForecastYear(data, organization)}`,
    deficit: formatProbability(organization.p_deficit),
    stopped: formatProbability(organization.p_stopped_filing),
    revenue: formatMarked(formatRevenue(data, organization.annual_revenue), organization, "is_short_year"),
    gap: formatMarked(formatDollars(organization.gap), organization, "balance_mismatch"),
    runway: runway == null ? MISSING : `${runway > 120 ? ">120" : (runway < 10 ? formatDecimal : formatNumber)(runway)} mo${organization.runway_uses_gap ? "*" : ""}`,
  });
  const bar = body.querySelector(".meter i"), button = body.querySelector("button");
  bar.className = outcome === "distressed" ? organization.risk_level : "neutral";
  bar.style.width = `${100 * (probability ?? 0)}%`;
  for (const tag of listTags(organization, showsRisk)) appendElement(body.querySelector(".tags"), "li", {}, tag);
  appendSparkline(body.querySelector(".trend"), findRecords(data.history, rowIndex));
  body.rows[0].addEventListener("click", () => {
    const wasOpen = body.rows.length > 1;
    button.setAttribute("aria-expanded", !wasOpen);
    if (wasOpen) return body.deleteRow(1);
    const profile = body.appendChild(createProfile(data, organization));
    profile.cells[0].colSpan = [...body.rows[0].cells].filter((cell) => cell.checkVisibility()).length;
  });
  return body;
}

// `columns` maps each heading to a function that formats one record.
function insertTable(pane, columns, records, stacks = false) {
  const table = appendElement(pane, "table", stacks ? {class: "stacks"} : {});
  const headerRow = table.createTHead().insertRow(), body = table.createTBody();
  Object.keys(columns).forEach((label, index) => appendElement(headerRow, "th", {scope: "col", class: index ? "n" : ""}, label));
  for (const record of records) {
    const row = body.insertRow();
    Object.entries(columns).forEach(([label, format], index) =>
      index ? appendElement(row, "td", {class: "n", "data-label": label}, format(record)) : appendElement(row, "th", {scope: "row"}, format(record)));
  }
  pane.querySelector("h3").after(table);
}

function describeOrganization(organization, forecasts) {
  const {year, current_fiscal_year: currentYear, filing_age_months: ageMonths, runway_months: runway} = organization;
  const sentences = [];
  if (organization.risk_level) sentences.push(`Risk level: ${organization.risk_level}. Outlook: ${organization.outlook}.`);
  sentences.push(`The latest filing read is for fiscal ${year}${ageMonths ? `, which ended at least ${formatCount(ageMonths, "month")} ago` : ""}.`);
  if (forecasts.at(-1).year < currentYear) sentences.push(`The forecast does not reach the current fiscal year, ${currentYear}.`);
  if (runway != null) {
    const reserves = organization.runway_uses_gap ? "all its net assets (its spendable reserves are unknown)" : "its spendable reserves";
    sentences.push(runway || organization.runway_uses_gap ? `At its latest cash deficit, ${reserves} would last ${formatDecimal(runway)} months.` : "It has a cash deficit, and next to no spendable reserves.");
  }
  return sentences.join(" ");
}

function listForecastColumns(organization, forecasts) {
  const columns = {"Fiscal year": ({year}) => `${year}${year === organization.current_fiscal_year ? " (current)" : ""}`};
  for (const [name, label] of Object.entries(OUTCOME_LABELS)) columns[label] = (forecast) => formatProbability(forecast[`p_${name}`]);
  for (const [quantity, label] of [["revenue", "Revenue"], ["gap", "Net assets"]]) {
    if (forecasts[0][`${quantity}_p50`] == null) continue;
    columns[`${label} (80% range)`] = (forecast) => {
      const [low, median, high] = [10, 50, 90].map((level) => formatDollars(forecast[`${quantity}_p${level}`]));
      // The word joiner keeps a minus sign on the line of its amount.
      return `${median} (${low} to ${high})`.replaceAll("−", "−\u2060");
    };
  }
  return columns;
}

function createProfile(data, organization) {
  const history = findRecords(data.history, organization.rowIndex), peers = data.metadata.peerGroups[organization.peer_group];
  const forecasts = findRecords(data.forecasts, organization.rowIndex).map((forecast) => ({...forecast, year: organization.year + forecast.horizon}));
  const row = fillTemplate("profile-template", {
    summary: organization.hasProfile ? describeOrganization(organization, forecasts) : "This page has no room for this organization's history and reasons.",
    context: organization.tags ? `Context: ${organization.tags}.` : "",
    footnotes: Object.entries(HISTORY_FOOTNOTES).filter(([flag]) => history.some((record) => record[flag])).map(([, parts]) => parts.join(" ")).join(" "),
    peers: peers ? `Compared with ${organization.peer_group} (${formatNumber(peers.count)} in the group). The percentile is the share of peers with a lower value.` : "The filings read have no similar organization.",
    command: `pulse990 lookup ${organization.ein} --html profile.html`,
  });
  const select = (selector) => row.querySelector(selector);
  select("a")?.setAttribute("href", `https://projects.propublica.org/nonprofits/organizations/${organization.ein}`);
  if (!organization.hasProfile) {
    for (const pane of row.querySelectorAll(".panes, .forecast")) pane.remove();
    return row;
  }
  for (const reason of organization.reasons.length ? organization.reasons : ["None in its filed figures"]) {
    appendElement(select(".reasons"), "li", {}, `${reason}.`);
  }
  const currentYear = organization.current_fiscal_year;
  appendFanChart(select(".revenue-chart"), history, {Revenue: "annual_revenue", Expenses: "annual_expenses"}, forecasts, "revenue", currentYear);
  appendFanChart(select(".gap-chart"), history, {"Net assets": "gap"}, forecasts, "gap", currentYear);
  insertTable(select(".forecast"), listForecastColumns(organization, forecasts), forecasts, true);
  insertTable(select(".history"), {
    "Fiscal year": (record) => formatMarked(formatMarked(`${record.year}`, record, "reconstructed"), record, "is_short_year"),
    Revenue: (record) => formatDollars(record.annual_revenue),
    Expenses: (record) => formatDollars(record.annual_expenses),
    "Net assets": (record) => formatMarked(formatDollars(record.gap), record, "balance_mismatch"),
  }, history.toReversed());
  insertTable(select(".peers"), {
    Ratio: ([, {label}]) => label,
    Own: ([name, {isShare}]) => (isShare ? formatPercent : formatDecimal)(organization[name]),
    "Peer median": ([name]) => peers?.[name] ?? MISSING,
    Percentile: ([name]) => formatNumber(organization[`percentile_${name}`]),
  }, Object.entries(data.metadata.ratios));
  return row;
}
