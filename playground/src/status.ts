import { counted, find } from "./dom";
import type { Result } from "./worker";

type Tone = "good" | "warning" | "error" | "";

export function showStatus(text: string, tone: Tone): void {
  const status = find("#status", HTMLElement);
  status.textContent = text;
  status.className = tone;
}

/** What the result means, in a sentence. */
export function verdict({ exitCode, findings, graph, changes, render }: Result): [string, Tone] {
  const warnings = findings.filter((finding) => finding.severity === "warning").length;
  const tone = warnings > 0 ? "warning" : "good";
  const caveat = warnings > 0 ? ` See ${counted(warnings, "warning")} below.` : "";
  const refused = graph.workloads.filter((workload) => workload.refused).length;
  if (render.trim() === "") return ["Paste, open or drop the manifests that you are about to apply.", ""];
  if (exitCode === 1) return ["This cannot be repaired safely. The findings say why.", "error"];
  if (refused > 0)
    return [
      `As rendered, the API server refuses ${counted(refused, "workload")}. Repaired, it goes through.${caveat}`,
      tone,
    ];
  if (changes.length > 0) return [`Keys were taken out of selectors.${caveat}`, tone];
  return [`Nothing to repair.${caveat}`, tone];
}

export function showNotice(text: string): void {
  const notice = find("#notice", HTMLElement);
  notice.textContent = text;
  notice.hidden = text === "";
}

/** The last good result stays in view, but cannot be taken away as if it were current. */
export function markStale(isStale: boolean): void {
  for (const card of document.querySelectorAll(".result")) card.classList.toggle("stale", isStale);
}
