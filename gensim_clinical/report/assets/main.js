// The entry point, which renders each section of the page.

const exclusions = Object.entries(data.excludedCounts).map(
  ([reason, count]) => `${formatNumber(count)} ${reason}`,
);
setChildren(
  getElement("summary"),
  createHtml("span", {}, `${data.modelType}, ${formatCount(data.vectorSize, "dimension")}`),
  createHtml("span", {}, `${formatCount(keyCount, data.keyType)} shown`),
  exclusions.length && createHtml("span", {}, `Left out: ${exclusions.join("; ")}`),
);
getElement("warning").textContent = data.privacyWarning;
getElement("warning").hidden = !data.privacyWarning;
getElement("footer").textContent = `Made with gensim-clinical ${data.version}.`;
renderCharts();

const explorer = keyCount ? new Explorer() : null;
if (!explorer) {
  getElement("map-help").hidden = true;
  const reason = exclusions.length ? `every ${data.keyType} was left out` : "there are no vectors";
  getElement("explorer").replaceWith(createPlaceholder(`There is no map, because ${reason}.`));
} else if (data.coordinates.length) {
  renderCoordinates((row) => {
    explorer.showKey(row);
    getElement("explorer").scrollIntoView({ block: "nearest" });
    getElement("panel").querySelector("h3").focus({ preventScroll: true });
  });
}
