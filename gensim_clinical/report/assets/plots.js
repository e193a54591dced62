// Line plots: losses by epoch, AUC by number of labels, and calibration.

const PLOT = { left: 52, right: 324, top: 10, width: 340, bottomMargin: 36 };
const COLOUR_COUNT = 12;

// Returns evenly spaced round values that enclose `min` and `max`.
function computeTicks(min, max) {
  const minStep = (max - min || Math.abs(max) || 1) / 4;
  const magnitude = 10 ** Math.floor(Math.log10(minStep));
  const step = magnitude * [1, 2, 5, 10].find((factor) => factor * magnitude >= minStep);
  const first = Math.floor(min / step);
  const length = Math.max(Math.ceil(max / step) - first, 1) + 1;
  return Array.from({ length }, (_, index) => +((first + index) * step).toPrecision(10));
}

// A series has SVG `attributes`, and `points` with `x`, `y`, and optional `title` and `interval`.
// `xAxis` has a `title`, a `range`, `ticks` and optional `labels`; `yAxis` has `ticks` and `title`.
function createLinePlot({ label, xAxis, yAxis, series, height }) {
  const { left, right, top, width } = PLOT;
  const bottom = height - PLOT.bottomMargin;
  const [[xMin, xMax], yMin, yMax] = [xAxis.range, yAxis.ticks[0], yAxis.ticks.at(-1)];
  const scaleX = (x) => left + ((right - left) * (x - xMin)) / (xMax - xMin || 1);
  const scaleY = (y) => bottom - ((bottom - top) * (y - yMin)) / (yMax - yMin);
  const formatPoints = (pairs) => pairs.map(([x, y]) => `${scaleX(x)},${scaleY(y)}`).join(" ");
  function createSeries({ attributes, points }) {
    const bounded = points.filter(({ interval }) => interval?.every(isDefined));
    const [lower, upper] = [0, 1].map((end) => bounded.map(({ x, interval }) => [x, interval[end]]));
    const outline = formatPoints([...lower, ...upper.reverse()]);
    const radius = points.length > 30 ? 1.2 : 2.5;
    const createMarker = ({ x, y, title }) =>
      title &&
      createSvg("circle", { cx: scaleX(x), cy: scaleY(y), r: radius }, createSvg("title", {}, title));
    return createSvg(
      "g",
      attributes,
      outline && createSvg("polygon", { class: "band", points: outline }),
      createSvg("polyline", { points: formatPoints(points.map(({ x, y }) => [x, y])) }),
      points.map(createMarker),
    );
  }
  return createSvg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label },
    yAxis.ticks.map((tick) => [
      createSvg("line", { x1: left, x2: right, y1: scaleY(tick), y2: scaleY(tick) }),
      createSvg("text", { x: left - 8, y: scaleY(tick) + 4, "text-anchor": "end" }, String(tick)),
    ]),
    xAxis.ticks.map((tick, index) =>
      createSvg("text", { x: scaleX(tick), y: bottom + 17 }, String(xAxis.labels?.[index] ?? tick)),
    ),
    createSvg("text", { x: (left + right) / 2, y: height - 3 }, xAxis.title),
    yAxis.title &&
      createSvg("text", { transform: `translate(10 ${(top + bottom) / 2}) rotate(-90)` }, yAxis.title),
    series.map(createSeries),
  );
}

function createLossCard(name) {
  const splits = [
    ["training", data.losses[name]],
    ["validation", data.losses[`val_${name}`] ?? []],
  ].filter(([, losses]) => losses.some(isDefined));
  const heading = createHtml("h3", {}, formatName(name).replace(/^./, (c) => c.toUpperCase()));
  if (!splits.length) return createCard(heading, createPlaceholder("No finite value."));

  const values = splits.flatMap(([, losses]) => losses).filter(isDefined);
  const epochCount = Math.max(...splits.map(([, losses]) => losses.length));
  const isLaterEpoch = (tick) => Number.isInteger(tick) && tick > 1 && tick <= epochCount;
  const ticks = [1, ...computeTicks(0, epochCount).filter(isLaterEpoch)];
  const chart = createLinePlot({
    label: `${name} over ${epochCount} epochs`,
    xAxis: { title: "epoch", range: [1, epochCount], ticks },
    yAxis: { ticks: computeTicks(Math.min(...values), Math.max(...values)) },
    series: splits.map(([split, losses]) => ({
      attributes: { class: split },
      points: losses
        .map((y, index) => ({ x: index + 1, y, title: `Epoch ${index + 1}: ${formatScore(y)}` }))
        .filter(({ y }) => isDefined(y)),
    })),
    height: 186,
  });
  const legend = splits.map(([split, losses]) => {
    const text = `${split} ${formatScore(losses[0])} → ${formatScore(losses.at(-1))}`;
    return createHtml("span", { class: `legend-item ${split}` }, text);
  });
  return createCard(heading, createHelp(legend), chart);
}

const getModelStyle = (index) => ({ color: `var(--c${index % COLOUR_COUNT})` });

// Returns a series for each model, in reverse order so that the reported model is drawn last.
const createModelSeries = (models, getPoints) =>
  models
    .map((model, index) => ({ attributes: { style: getModelStyle(index) }, points: getPoints(model) }))
    .reverse();

const createFigure = (className, caption, ...children) =>
  createHtml("figure", { class: className }, createHtml("figcaption", {}, caption), children);

function createModelLegend(models) {
  const items = models.map(({ name }, index) => {
    const children = [createHtml("span", { class: "swatch" }), createHtml("span", {}, name)];
    return createHtml("li", { style: getModelStyle(index) }, children);
  });
  return createHtml("ol", { class: "legend" }, items);
}

// Plots the metrics `auc@COUNT` and `auc`. A model with only `auc` uses no labels, so it is flat.
function createLearningCurves(models) {
  const counts = Object.keys(models[0].metrics).flatMap((name) => name.match(/^auc@(\d+)$/)?.[1] ?? []);
  if (!counts.length) return null;
  const labels = [...counts.sort((a, b) => a - b), "all"];
  const series = createModelSeries(models, ({ name, metrics, intervals }) =>
    labels
      .map((count, x) => {
        const metric = `auc@${count}` in metrics ? `auc@${count}` : "auc";
        const title = `${name}, ${count} labels: ${formatScore(metrics[metric])}`;
        return { x, y: metrics[metric], interval: intervals[metric], title };
      })
      .filter(({ y }) => isDefined(y)),
  );
  const points = series.flatMap((item) => item.points);
  const values = points.flatMap(({ y, interval }) => [y, ...(interval ?? [])]).filter(isDefined);
  if (!values.length) return null;
  const ticks = [...labels.keys()];
  const caption = "AUC by number of labels";
  const plot = createLinePlot({
    label: caption,
    xAxis: { title: "labels per class", range: [0, counts.length], ticks, labels },
    yAxis: { title: "AUC", ticks: computeTicks(Math.min(...values), Math.max(...values)) },
    series,
    height: 250,
  });
  return createFigure("learning-curves", caption, plot, createHelp("Bands are 95% intervals."));
}

function createCalibrationPlot(models) {
  const bins = models.flatMap((model) => model.bins);
  const excludedCount = models.reduce((total, model) => total + model.excludedBinCount, 0);
  if (!bins.length && !excludedCount) return null;
  const ticks = computeTicks(0, Math.max(0, ...bins.flatMap((bin) => [bin.predicted, bin.observed])));
  const max = ticks.at(-1);
  const diagonal = { attributes: { class: "reference" }, points: [0, max].map((x) => ({ x, y: x })) };
  const series = createModelSeries(models, ({ name, bins }) =>
    bins.map(({ predicted: x, observed: y, patients }) => {
      const title = `${name}: predicted ${x}, observed ${y}, ${formatCount(patients, "patient")}`;
      return { x, y, title };
    }),
  );
  const plot = createLinePlot({
    label: "Observed rate by predicted risk",
    xAxis: { title: "mean predicted risk", range: [0, max], ticks },
    yAxis: { title: "observed rate", ticks },
    series: [diagonal, ...series],
    height: 250,
  });
  const help = createHelp(
    "Each point is a quantile of risk. Classifiers are fitted on all labels.",
    excludedCount && ` Left out: ${formatCount(excludedCount, "bin")} with too few patients.`,
  );
  return createFigure("calibration", "Calibration", plot, help);
}
