"use strict";
// Shared helpers. Strings enter the DOM only as text nodes or attribute values, never as markup.

const getElement = (id) => document.getElementById(id);
const data = JSON.parse(getElement("data").textContent);
const keyCount = data.keys.length;

// Flattens nested children and drops falsy ones, so that `condition && child` is a valid child.
const flattenChildren = (children) => children.flat(Infinity).filter(Boolean);
const setChildren = (node, ...children) => node.replaceChildren(...flattenChildren(children));

function configureNode(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(node.style, value);
    else node.setAttribute(name, value);
  }
  node.append(...flattenChildren(children));
  return node;
}

const createHtml = (tag, attributes, ...children) =>
  configureNode(document.createElement(tag), attributes, children);
const createSvg = (tag, attributes, ...children) =>
  configureNode(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function groupBy(items, getKey) {
  const groups = new Map();
  for (const item of items) {
    const key = getKey(item);
    if (groups.has(key)) groups.get(key).push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

const clamp = (value, min, max) => Math.min(Math.max(value, min), max);
const formatNumber = (value) => value.toLocaleString("en-US", { maximumFractionDigits: 3 });
const formatCount = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
const formatPercent = (fraction) => `${100 * fraction}%`;
const isDefined = (value) => value != null;
const formatScore = (value) => (isDefined(value) ? value.toFixed(3) : "none");
const formatName = (name) => name.replaceAll("_", " ");

// A group is an index into `data.groups.names`, or -1 for no group.
const getGroup = (row) => data.groups.indices[row];
const getGroupName = (group) => data.groups.names[group] ?? "No group";
const getColourVariable = (group) =>
  group < 0 ? "--ungrouped" : `--c${data.groups.colours[group]}`;

const createPlaceholder = (...children) => createHtml("p", { class: "placeholder" }, children);
const createHelp = (...children) => createHtml("p", { class: "help" }, children);
const createCard = (...children) => createHtml("article", { class: "card" }, children);

function createSwatch(group) {
  const style = { background: `var(${getColourVariable(group)})` };
  return createHtml("span", { class: "swatch", style });
}

function createKeyLabel(row) {
  const code = data.codes[row];
  return [code && [createHtml("span", { class: "code" }, code), " "], data.names[row]];
}

function createListItem(group, label, value, onclick) {
  const children = [
    createSwatch(group),
    createHtml("span", { class: "item-label" }, label),
    createHtml("span", { class: "item-value" }, value),
  ];
  return createHtml("li", {}, createHtml("button", { class: "item", onclick }, children));
}

// Normalizes for search, which ignores case, accents and the dots in codes.
function normalizeText(text) {
  const stripped = text.normalize("NFKD").replace(/[\p{M}.'’]/gu, "").toLowerCase();
  return stripped.replace(/[\s_/,;:()[\]-]+/g, " ").trim();
}

// Returns a predicate: is each word of `query` a prefix of a word in a normalized text?
function createMatcher(query) {
  const prefixes = normalizeText(query).split(" ").map((word) => ` ${word}`);
  return (text) => prefixes.every((prefix) => ` ${text}`.includes(prefix));
}
