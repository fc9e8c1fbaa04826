import type { ConsumerNode, Graph, Link, WorkloadNode } from "../../pkg/index.js";
import { counted, element, find, fullName } from "./dom";

type Phase = "running" | "rendered" | "repaired";

const PHASES: [Phase, string][] = [
  ["running", "Running"],
  ["rendered", "As rendered"],
  ["repaired", "Repaired"],
];
const MOST_SHOWN = 12;
/** The height of a row in the drawing, which is stretched to fit the boxes. */
const ROW = 46;

export function showPicture(graph: Graph): void {
  // Only a few objects fit into the picture. Those with a problem come first, and then those that are edited.
  const troubleOf = (index: number): number => {
    const workload = graph.workloads[index];
    if (workload?.blocked) return 5;
    if (workload?.atRisk) return 4;
    if (workload?.refused) return 2;
    return workload?.edited ? 1 : 0;
  };
  const worstLinkOf = ({ running, rendered, repaired, edited }: ConsumerNode): number =>
    [...running, ...rendered, ...repaired].reduce<number>(
      (worst, link) => Math.max(worst, troubleOf(link.workload), link.broken ? 3 : 0),
      edited ? 1 : 0,
    );
  const linked = graph.consumers.filter((consumer) => PHASES.some(([phase]) => consumer[phase].length > 0));
  const consumers = troubledFirst(linked, worstLinkOf);
  const selected = consumers.flatMap((consumer) =>
    PHASES.flatMap(([phase]) => consumer[phase].map((link) => link.workload)),
  );
  // The workloads are drawn in the order of the Services and policies that select them, so that few lines cross.
  const workloads = troubledFirst([...new Set([...selected, ...graph.workloads.keys()])], troubleOf);
  const hidden = linked.length + graph.workloads.length - consumers.length - workloads.length;
  const panels =
    workloads.length === 0
      ? []
      : PHASES.map(([phase, title]) => panel(graph, phase, title, consumers, workloads));
  const remark =
    workloads.length === 0
      ? "There are no workloads."
      : hidden > 0
        ? `Not drawn: ${counted(hidden, "other object")}.`
        : "";
  find("#picture", HTMLElement).replaceChildren(
    ...panels,
    ...(remark ? [element("p", "empty", remark)] : []),
  );
}

function troubledFirst<T>(all: T[], troubleOf: (one: T) => number): T[] {
  return all.toSorted((one, other) => troubleOf(other) - troubleOf(one)).slice(0, MOST_SHOWN);
}

function panel(
  graph: Graph,
  phase: Phase,
  title: string,
  consumers: ConsumerNode[],
  workloads: number[],
): HTMLElement {
  const rows = Math.max(consumers.length, workloads.length);
  const wires = svg("svg", {
    viewBox: `0 0 100 ${String(ROW * rows)}`,
    preserveAspectRatio: "none",
    "aria-hidden": "true",
  });
  const left = consumers.map((consumer, row) => {
    const links = consumer[phase];
    wires.append(
      ...links
        .filter((link) => workloads.includes(link.workload))
        .map((link) => wire(link, row, workloads.indexOf(link.workload))),
    );
    if (phase === "running" && !consumer.exists) return element("div", "");
    const isBroken = links.some((link) => link.broken);
    const names = links.map((link) => graph.workloads[link.workload]?.name).join(", ");
    const made = box(
      consumer,
      isBroken ? "cut off from its pods" : links.length === 0 ? "selects nothing" : "",
      isBroken ? "broken" : links.length === 0 ? "absent" : "",
    );
    made.append(element("span", "for-readers", links.length > 0 ? `, selects ${names}` : ""));
    return made;
  });
  const right = workloads
    .flatMap((index) => graph.workloads[index] ?? [])
    .map((workload) => workloadBox(workload, phase));
  const figure = element(
    "figure",
    phase,
    element("figcaption", "", title),
    element("div", "boxes", ...left),
    wires,
    element("div", "boxes", ...right),
  );
  figure.style.setProperty("--rows", String(rows));
  return figure;
}

function workloadBox(workload: WorkloadNode, phase: Phase): HTMLElement {
  if (phase === "running" ? !workload.running : !workload.rendered)
    return box(workload, phase === "running" ? "not running" : "not in the render", "absent");
  if (phase === "rendered" && workload.refused) return box(workload, "refused by the server", "broken");
  if (phase === "repaired" && workload.blocked) return box(workload, "no safe repair", "broken");
  if (phase !== "running" && workload.atRisk) return box(workload, "can still fail", "doubtful");
  return phase === "repaired" && workload.refused
    ? box(workload, "accepted", "mended")
    : box(workload, "", "");
}

function box(node: WorkloadNode | ConsumerNode, state: string, className: string): HTMLElement {
  const [kind, name] = [node.kind, fullName(node)];
  const made = element(
    "div",
    `box ${className}`,
    element("strong", "", name),
    element("small", "", element("span", "kind", kind), element("em", "", state)),
  );
  made.title = `${kind} ${name}${state && `: ${state}`}`;
  return made;
}

function wire({ broken }: Link, fromRow: number, toRow: number): SVGElement {
  const middle = (row: number): string => String((row + 0.5) * ROW);
  return svg("path", {
    class: broken ? "broken" : "",
    d: `M0 ${middle(fromRow)} C50 ${middle(fromRow)} 50 ${middle(toRow)} 100 ${middle(toRow)}`,
  });
}

function svg(tag: string, attributes: Record<string, string>): SVGElement {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}
