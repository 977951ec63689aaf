// Unpacks the tables that table_rows.py packs. Each is an object of column arrays.
async function loadTables() {
  const bytes = Uint8Array.from(atob(getElement("packed-rows").textContent), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const {metadata, ...tables} = await new Response(stream).json();
  for (const table of Object.values(tables)) {
    for (const [name, column] of Object.entries(table)) {
      if (column.codes) table[name] = column.codes.map((code) => column.values[code] ?? null);
      else if (name.startsWith("p_")) table[name] = column.map((value) => value && value / metadata.probabilityScale);
    }
  }
  return {metadata, ...tables};
}

const getRecord = (table, index) => Object.fromEntries(Object.keys(table).map((name) => [name, table[name][index]]));

// Returns the records of `table` that belong to `rowIndex`. The column `row` is sorted.
function findRecords(table, rowIndex) {
  let low = 0, high = table.row.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (table.row[middle] < rowIndex) low = middle + 1;
    else high = middle;
  }
  const records = [];
  while (table.row[low] === rowIndex) records.push(getRecord(table, low++));
  return records;
}

// A large region's page has profiles only for the rows of highest priority.
function getOrganization(data, rowIndex) {
  const [profile] = findRecords(data.profiles, rowIndex), row = getRecord(data.rows, rowIndex);
  return {
    ...row,
    ...profile,
    rowIndex,
    hasProfile: Boolean(profile),
    isOnWatchlist: row.status === "active" && row.risk_level === "high",
    reasons: (profile?.reasons ?? "").split("; ").filter(Boolean).map(capitalize),
  };
}
