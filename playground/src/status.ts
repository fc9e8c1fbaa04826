import type { Graph } from "../../pkg/index.js";
import { counted, element, find, fullName, withCode } from "./dom";
import { inPageWords } from "./wording";
import type { Result } from "./worker";

type Tone = "good" | "warning" | "error" | "";

const MOST_NAMED = 10;

export function showStatus(text: string, tone: Tone, onRetry?: () => void): void {
  const status = find("#status", HTMLElement);
  status.replaceChildren(...withCode(text));
  status.className = tone;
  status.ariaBusy = "false";
  if (!onRetry) return;
  const retry = element("button", "", "Retry");
  retry.addEventListener("click", onRetry);
  status.append(" ", retry);
}

/** The last verdict stays readable, but loses its colour until the next one is there. */
export function markBusy(): void {
  const status = find("#status", HTMLElement);
  status.className = "busy";
  status.ariaBusy = "true";
}

/** What the result means. It is green only if every workload was compared, and nothing is left in doubt. */
export function verdict({ exitCode, findings, graph, changes, texts, spec }: Result): [string, Tone] {
  if (texts.render.trim() === "")
    return ["Paste, open or drop the manifests that you are about to apply.", ""];
  if (exitCode === 2) {
    const cause = inPageWords(findings[0]?.message ?? "");
    return [`Nothing was compared. This cannot be read: ${cause}.`, "error"];
  }
  const warnings = findings.filter((finding) => finding.severity === "warning").length;
  // An example's pin is easily left behind when your own manifests are pasted.
  const pins = Array.isArray(spec?.pins) && texts.baseline.trim() !== "" ? spec.pins.length : 0;
  const caveats = [
    whatWasNotCompared(graph),
    pins > 0 ? `Config has ${counted(pins, "pin")}, and a pin overrides what is under Running.` : "",
    warnings > 0 ? `See ${counted(warnings, "warning")} below.` : "",
  ].filter(Boolean);
  if (exitCode === 1)
    return [["This cannot be repaired safely. The findings say why.", ...caveats].join(" "), "error"];
  const sentences = [whatWasRepaired(graph, changes.length > 0), whatIsAtRisk(graph), ...caveats];
  const isClear = caveats.length === 0 && graph.atRisk.length === 0;
  return [sentences.filter(Boolean).join(" "), isClear ? "good" : "warning"];
}

function whatWasRepaired(graph: Graph, hasChanges: boolean): string {
  const refused = graph.workloads.filter((workload) => workload.refused).length;
  const compared = countCompared(graph);
  if (refused > 0) {
    const outcome = graph.atRisk.length === 0 ? " Repaired, the selectors are accepted." : "";
    return `As rendered, the API server refuses ${counted(refused, "workload")}.${outcome}`;
  }
  if (hasChanges) return "Selectors were changed, as shown below.";
  if (compared === 0 || graph.atRisk.length > 0) return "";
  return `No selector needs a repair, in ${counted(compared, "workload")} compared.`;
}

/** The status and the diff both say this. Empty if nothing is at risk. */
export function whatIsAtRisk({ atRisk }: Graph): string {
  return atRisk.length === 0 ? "" : `The upgrade can still fail for ${firstFew(atRisk)}.`;
}

function whatWasNotCompared(graph: Graph): string {
  const compared = countCompared(graph);
  if (compared === 0) return `Nothing was compared: ${whyNotCompared(graph)}.`;
  const others = graph.workloads.filter(({ running, rendered, exempt }) => rendered && !running && !exempt);
  if (others.length === 0) return "";
  const names = firstFew(others.map((workload) => `${workload.kind} ${fullName(workload)}`));
  return `${String(compared)} of ${String(compared + others.length)} compared. Running does not have ${names}.`;
}

function firstFew(names: string[]): string {
  const more = names.length - MOST_NAMED;
  return names.slice(0, MOST_NAMED).join(", ") + (more > 0 ? ` and ${String(more)} more` : "");
}

export function countCompared({ workloads }: Graph): number {
  return workloads.filter(({ running, rendered }) => running && rendered).length;
}

function whyNotCompared({ workloads }: Graph): string {
  if (!workloads.some(({ rendered }) => rendered)) return "what is about to be applied has no workload";
  if (!workloads.some(({ running }) => running)) return "there is no workload under Running";
  return "no workload is on both sides";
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
