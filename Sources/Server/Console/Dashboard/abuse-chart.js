// New installs over time, those with a signal apart from the others.
import {count, make, moment, note} from "./elements.js";

const HEIGHT = 100;

function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** The least round number that holds the peak, and has a whole half. */
function ceiling(peak) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(1, peak)));
  return [2, 4, 6, 8, 10, 1, 3, 5].map((factor) => factor * unit).filter((top) => top >= peak && top % 2 === 0).sort((left, right) => left - right)[0];
}

/**
 * @param {Array<{start: string, marked: number, others: number}>} steps Of equal length, oldest first.
 * @param {{marked: string, others: string}} names What each kind is called.
 */
export function chart(steps, names) {
  const peak = Math.max(...steps.map((step) => step.marked + step.others));
  if (!peak) return note("Nobody has enrolled in this time.");
  const top = ceiling(peak);
  // One install among thousands must still show.
  const size = (value) => (value ? Math.max(1, HEIGHT * value / top) : 0);
  const columns = steps.map((step, index) => {
    const part = (tone, below, height) => shape("rect", {class: tone, x: index + 0.1, width: 0.8, y: HEIGHT - below - height, height});
    return shape(
      "g", {}, shape("title", {}, `${moment(step.start)}\n${names.marked} ${count(step.marked)}\n${names.others} ${count(step.others)}`),
      shape("rect", {class: "reach", x: index, width: 1, y: 0, height: HEIGHT}),
      part("answered", 0, size(step.others)), part("refused", size(step.others), size(step.marked)));
  });
  const lines = [0, HEIGHT / 2, HEIGHT].map((y) => shape("line", {x1: 0, x2: steps.length, y1: y, y2: y}));
  const totals = ["marked", "others"].map((kind) => `${names[kind]} ${count(steps.reduce((sum, step) => sum + step[kind], 0))}`);
  const minutes = (Date.parse(steps[1].start) - Date.parse(steps[0].start)) / 60000;
  const picture = {viewBox: `0 0 ${steps.length} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": totals.join(", ")};
  return make(
    "div.chart", make("div.scale.dim", [top, top / 2, 0].map((value) => make("span", count(value)))), shape("svg", picture, ...lines, ...columns),
    make("div.times.dim", [0, 1, 2, 3].map((quarter) => make("span", moment(steps[steps.length * quarter / 4].start)))),
    make(
      "div.split", make("span.legend", make("span.dim.key.refused", totals[0]), make("span.dim.key.answered", totals[1])),
      make("span.dim", `in steps of ${minutes < 60 ? `${minutes} min` : `${minutes / 60} h`}`)));
}
