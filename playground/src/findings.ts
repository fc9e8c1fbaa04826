import type { Finding } from "../../pkg/index.js";
import { counted, element, find, showInPages, withCode } from "./dom";
import { isField, type Field } from "./state";
import { helpOf, inPageWords } from "./wording";

const ORDER = ["error", "warning", "info"];
const NOTES = ["rendered", "running", "now", "selector", "pod-labels", "would-select"];

/** The editor that a finding's line is in. */
export function fieldOf({ file, tags }: Finding): Field | undefined {
  if (tags.line === undefined) return undefined;
  // An object's annotations may name a file of its own, and then it was read from the render.
  return isField(file?.path) ? file.path : "render";
}

export function showFindings(findings: Finding[], jump: (field: Field, line: number) => void): void {
  const sorted = findings.toSorted(
    (one, other) => ORDER.indexOf(one.severity) - ORDER.indexOf(other.severity),
  );
  const counts = ORDER.flatMap((severity) => {
    const count = findings.filter((finding) => finding.severity === severity).length;
    return count === 0 ? [] : counted(count, severity === "info" ? "note" : severity);
  });
  find("#findings-count", HTMLElement).textContent = counts.join(", ");
  const list = find("#findings", HTMLElement);
  showInPages(
    list,
    sorted,
    (finding) => item(finding, jump),
    (more) => element("li", "empty", more),
  );
  if (findings.length === 0) list.append(element("li", "empty", "None."));
}

function item(finding: Finding, jump: (field: Field, line: number) => void): HTMLElement {
  const { severity, message, tags } = finding;
  const head = element(
    "div",
    "head",
    element("span", "severity", severity),
    element("code", "rule", tags.rule),
  );
  const field = fieldOf(finding);
  if (field) {
    const place = { baseline: "running, line", render: "line", config: "config, line" }[field];
    const button = element("button", "link", `${place} ${tags.line ?? ""}`);
    button.addEventListener("click", () => jump(field, Number(tags.line)));
    head.append(button);
  }
  const notes = NOTES.filter((label) => label in tags).flatMap((label) => [
    element("dt", "", label.replace("-", " ")),
    element("dd", "", tags[label]?.replaceAll(",", ", ") ?? ""),
  ]);
  const advice = helpOf(finding);
  const help = advice === undefined ? [] : [element("p", "help", ...withCode(advice))];
  return element(
    "li",
    severity,
    head,
    element("p", "", ...withCode(inPageWords(message))),
    element("dl", "", ...notes),
    ...help,
  );
}
