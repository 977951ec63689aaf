// Drawn on demand: thousands of prebuilt charts would not fit the page.
const createScale = (low, high, start, end) => (value) =>
  high === low ? (start + end) / 2 : start + ((end - start) * (value - low)) / (high - low);

function appendSparkline(parent, history) {
  if (history.length < 2) return;
  const amounts = history.map((record) => record.gap), [first, last] = [history[0], history.at(-1)];
  const label = `Net assets: ${formatDollars(first.gap)} in ${first.year}, ${formatDollars(last.gap)} in ${last.year}`;
  const svg = appendElement(parent, "svg", {class: "sparkline", viewBox: "0 0 70 24", role: "img"});
  appendElement(svg, "title", {}, label);
  const x = createScale(first.year, last.year, 2, 68);
  const y = createScale(Math.min(0, ...amounts), Math.max(0, ...amounts), 22, 2);
  appendElement(svg, "path", {d: `M0 ${y(0)}H70`});
  appendElement(svg, "polyline", {points: history.map((record) => [x(record.year), y(record.gap)]).join(" ")});
  appendElement(svg, "circle", {cx: 68, cy: y(last.gap), r: 2.2});
}

function chooseTicks(amounts) {
  const low = Math.min(0, ...amounts), high = Math.max(low + 10, 0, ...amounts);
  const magnitude = 10 ** Math.floor(Math.log10((high - low) / 4));
  const step = magnitude * [1, 2, 2.5, 5, 10].find((factor) => 4 * magnitude * factor >= high - low);
  const first = Math.floor(low / step);
  return Array.from({length: Math.ceil(high / step) - first + 1}, (_, index) => step * (first + index));
}

// `series` maps a label to a column of `history`. The ranges of `quantity` continue the first one.
function appendFanChart(parent, history, series, forecasts, quantity, currentYear) {
  const ranges = forecasts.filter((forecast) => forecast[`${quantity}_p50`] != null);
  const getBounds = (level) => ranges.map((range) => [range.year, range[`${quantity}_p${level}`]]);
  const lines = Object.values(series).map((column) => history.map((record) => [record.year, record[column]]));
  const ticks = chooseTicks([...lines.flat(), ...getBounds(10), ...getBounds(90)].map(([, amount]) => amount));
  const firstYear = history[0].year, lastYear = (ranges.at(-1) ?? history.at(-1)).year;
  const x = createScale(firstYear, lastYear, 58, 324), y = createScale(ticks[0], ticks.at(-1), 160, 30);
  const formatPoints = (points) => points.map(([year, amount]) => [x(year), y(amount)]).join(" ");

  const label = `${Object.keys(series).join(" and ")} by fiscal year. The tables below have the figures.`;
  const svg = appendElement(parent, "svg", {class: "chart", viewBox: "0 0 340 182", role: "img", "aria-label": label});
  for (const tick of ticks) {
    appendElement(svg, "path", {class: tick ? "grid" : "axis", d: `M50 ${y(tick)}H334`});
    appendElement(svg, "text", {class: "end", x: 46, y: y(tick) + 4}, formatDollars(tick));
  }
  for (let year = lastYear; year >= firstYear; year -= Math.ceil((lastYear - firstYear + 1) / 6)) {
    appendElement(svg, "text", {x: x(year), y: 177}, year);
  }
  if (firstYear < currentYear && currentYear <= lastYear) {
    appendElement(svg, "path", {class: "line reference", d: `M${x(currentYear)} 28V160`});
    appendElement(svg, "text", {x: x(currentYear), y: 25}, "now");
  }
  if (ranges.length) {
    const origin = lines[0].at(-1);
    appendElement(svg, "polygon", {class: "range", points: formatPoints([origin, ...getBounds(90), ...getBounds(10).reverse()])});
    appendElement(svg, "polyline", {class: "line model median", points: formatPoints([origin, ...getBounds(50)])});
  }
  let legendX = 50;
  Object.keys(series).forEach((name, index) => {
    const style = index ? "expenses" : "model";
    appendElement(svg, "polyline", {class: `line ${style}`, points: formatPoints(lines[index])});
    for (const [year, amount] of lines[index]) appendElement(svg, "circle", {class: style, cx: x(year), cy: y(amount), r: 2.4});
    appendElement(svg, "circle", {class: style, cx: legendX + 3, cy: 7, r: 3});
    appendElement(svg, "text", {class: "start", x: legendX + 10, y: 11}, name);
    legendX += 76;
  });
  if (ranges.length) {
    appendElement(svg, "path", {class: "range", d: `M${legendX} 3h12v8h-12z`});
    appendElement(svg, "text", {class: "start", x: legendX + 16, y: 11}, "80% range");
  }
}
