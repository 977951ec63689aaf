// The page concatenates the scripts in file name order. Filers' text only goes into textContent.
"use strict";
document.body.classList.add("has-script");

const MISSING = "–";
const getElement = (id) => document.getElementById(id);
const createFormat = (options) => {
  const {format} = new Intl.NumberFormat("en-US", {signDisplay: "negative", ...options});
  return (value) => (value == null ? MISSING : format(value).replace("-", "−"));
};
const DOLLAR_OPTIONS = {style: "currency", currency: "USD", notation: "compact", maximumSignificantDigits: 3};
const formatDollars = createFormat(DOLLAR_OPTIONS);
const formatDollarsDown = createFormat({...DOLLAR_OPTIONS, roundingMode: "trunc"});
const formatNumber = createFormat({maximumFractionDigits: 0});
const formatDecimal = createFormat({minimumFractionDigits: 1, maximumFractionDigits: 1});
const formatPercent = createFormat({style: "percent"});
const formatProbability = (value) =>
  value == null ? MISSING : value >= 0.99 ? ">99%" : value < 0.01 ? "<1%" : formatPercent(value);
const formatCount = (count, singular, plural = `${singular}s`) => `${formatNumber(count)} ${count === 1 ? singular : plural}`;
const formatEin = (ein) => `${ein.slice(0, 2)}-${ein.slice(2)}`;
const capitalize = (text) => text.charAt(0).toUpperCase() + text.slice(1);

function appendElement(parent, tag, attributes = {}, text = "") {
  const namespace = tag === "svg" ? "http://www.w3.org/2000/svg" : parent.namespaceURI;
  const element = document.createElementNS(namespace, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function fillTemplate(id, texts) {
  const element = document.importNode(getElement(id).content.firstElementChild, true);
  for (const slot of element.querySelectorAll("[data-text]")) slot.textContent = texts[slot.dataset.text];
  return element;
}

// The URL fragment holds the list's view, so section links scroll without changing it.
for (const link of document.querySelectorAll("nav a[href^='#']")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    const section = document.querySelector(link.hash);
    section.tabIndex = -1;
    section.focus({preventScroll: true});
    section.scrollIntoView();
  });
}
for (const form of document.forms) form.addEventListener("submit", (event) => event.preventDefault());

let detailsOpenedForPrint = [];
addEventListener("beforeprint", () => {
  detailsOpenedForPrint = [...document.querySelectorAll("details:not([open])")];
  for (const details of detailsOpenedForPrint) details.open = true;
});
addEventListener("afterprint", () => {
  for (const details of detailsOpenedForPrint) details.open = false;
});
