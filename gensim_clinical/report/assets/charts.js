// The sections of scores and losses.

// Draws a bar per score on a shared scale that includes 0 and 1, with a whisker for its interval.
function createScoreTable(rows, caption) {
  const values = rows.flatMap((row) => [row.value, ...row.interval]).filter(isDefined);
  const min = Math.min(0, ...values);
  const range = Math.max(1, ...values) - min;
  function createBar(className, start, end) {
    const left = formatPercent((Math.min(start, end) - min) / range);
    const style = { left, width: formatPercent(Math.abs(end - start) / range) };
    return isDefined(start) && isDefined(end) && createHtml("span", { class: className, style });
  }
  const tableRows = rows.map(({ name, value, interval: [lower, upper], isPrimary }) => {
    const bars = [createBar("fill", 0, value), createBar("whisker", lower, upper)];
    const interval = isDefined(lower) && `${formatScore(lower)} to ${formatScore(upper)}`;
    return createHtml(
      "tr",
      { class: isPrimary ? "primary" : "" },
      createHtml("th", { scope: "row" }, name),
      createHtml("td", {}, createHtml("div", { class: "track" }, bars)),
      createHtml("td", { class: "value" }, formatScore(value)),
      createHtml("td", { class: "interval" }, interval),
    );
  });
  const hiddenCaption = createHtml("caption", { class: "visually-hidden" }, caption);
  return createHtml("table", {}, hiddenCaption, createHtml("tbody", {}, tableRows));
}

// `models[0]` is the reported model, and the others are its baselines.
function createScoreCard({ heading, evaluator, metrics, models, details }) {
  const getScore = (model, metric, name) => ({
    name,
    value: model.metrics[metric],
    interval: model.intervals[metric] ?? [],
    isPrimary: model === models[0],
  });
  const body = createHtml("div", {});
  const buttons = metrics.map((name) =>
    createHtml("button", { class: "chip", onclick: () => selectMetric(name) }, formatName(name)),
  );
  function selectMetric(metric) {
    buttons.forEach((node, index) => node.setAttribute("aria-pressed", metrics[index] === metric));
    const rows = models
      .filter((model) => metric in model.metrics)
      .map((model) => getScore(model, metric, model.name))
      .sort((a, b) => (b.value ?? -Infinity) - (a.value ?? -Infinity));
    setChildren(body, createScoreTable(rows, metric));
  }
  const hasBaselines = models.length > 1;
  if (hasBaselines) selectMetric(metrics[0]);
  else {
    const rows = metrics.map((metric) => getScore(models[0], metric, formatName(metric)));
    setChildren(body, createScoreTable(rows, heading));
  }

  const detailItems = details.map(([name, value]) => [
    createHtml("dt", {}, formatName(name)),
    createHtml("dd", {}, typeof value === "number" ? formatNumber(value) : String(value)),
  ]);
  const scores = createHtml(
    "div",
    {},
    createHtml("h3", {}, heading, evaluator !== heading && createHtml("small", {}, evaluator)),
    hasBaselines &&
      createHtml("div", { class: "chips", role: "group", "aria-label": "Metric" }, buttons),
    body,
    Object.keys(models[0].intervals).length && createHelp("Whiskers are 95% intervals."),
  );
  const detailList = detailItems.length && createHtml("dl", {}, detailItems);
  const plots = [createLearningCurves(models), createCalibrationPlot(models)].filter(Boolean);
  const card = createCard(
    createHtml("div", { class: "score" }, scores, detailList),
    plots.length && createHtml("div", { class: "plots" }, plots, createModelLegend(models)),
  );
  card.classList.toggle("wide", plots.length > 0);
  return card;
}

function renderCharts() {
  const noScores = createPlaceholder(
    "No scores were given. Save some with ",
    createHtml("code", {}, "gensim-clinical evaluate … --out scores.json"),
    ", and add ",
    createHtml("code", {}, "--results scores.json"),
    " to the report.",
  );
  const scoreCards = data.scores.map(createScoreCard);
  setChildren(getElement("scores"), scoreCards.length ? scoreCards : noScores);
  const names = Object.keys(data.losses).filter(
    (name) => name.endsWith("loss") && !name.startsWith("val_") && data.losses[name].length,
  );
  names.sort((a, b) => (b === "loss") - (a === "loss"));
  const noLosses = createPlaceholder("No loss was recorded with these vectors.");
  setChildren(getElement("losses"), names.length ? names.map(createLossCard) : noLosses);
}
