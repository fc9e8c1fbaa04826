import type { WorkloadSummary } from "../../pkg/index.js";
import { counted, element, find, fullName, showInPages } from "./dom";

/** A row for each workload that is repaired. Those whose pods restart come first. */
export function showSummary(workloads: WorkloadSummary[]): void {
  find("#summary", HTMLElement).hidden = workloads.length === 0;
  const rank = ({ restarts }: WorkloadSummary): number => [true, null, false].indexOf(restarts);
  const sorted = workloads.toSorted((one, other) => rank(one) - rank(other));
  showInPages(find("#summary tbody", HTMLElement), sorted, row, (more) =>
    element("tr", "", element("td", "", more)),
  );
  const count = (restarts: boolean | null): number =>
    workloads.filter((one) => one.restarts === restarts).length;
  const may = count(null) > 0 ? `, and ${String(count(null))} may` : "";
  find("#summary .hint", HTMLElement).textContent =
    `${counted(workloads.length, "workload")}; with the repair, ${String(count(true))} will restart for new pod labels or affinity terms${may}`;
}

function row({ kind, name, namespace, rules, restarts, consumers }: WorkloadSummary): HTMLElement {
  const lines = (texts: string[], tag: "code" | "span"): HTMLElement[] =>
    texts.map((text) => element(tag, "", text));
  return element(
    "tr",
    "",
    element("td", "", element("strong", "", fullName({ name, namespace })), element("small", "", kind)),
    element("td", restarts ? "warning" : "", restarts === null ? "unknown" : restarts ? "yes" : "no"),
    element("td", "", ...lines(rules, "code")),
    element("td", "", ...lines(consumers.length > 0 ? consumers : ["none"], "span")),
  );
}
