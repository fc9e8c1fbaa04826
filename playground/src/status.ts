import { counted, element, find, withCode } from "./dom";
import { inPageWords } from "./wording";
import type { Result } from "./worker";

type Tone = "good" | "warning" | "error" | "";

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

/** What the result means. It claims nothing about the rest of a manifest, which is not read. */
export function verdict({ exitCode, findings, graph, changes, texts, spec }: Result): [string, Tone] {
  const warnings = findings.filter((finding) => finding.severity === "warning").length;
  const refused = graph.workloads.filter((workload) => workload.refused).length;
  const compared = countCompared(graph);
  // An example's pin is easily left behind when your own manifests are pasted.
  const pins = Array.isArray(spec?.pins) && texts.baseline.trim() !== "" ? spec.pins.length : 0;
  const caveats = [
    ...(pins > 0 ? [` Config has ${counted(pins, "pin")}, and a pin overrides what is under Running.`] : []),
    ...(warnings > 0 ? [` See ${counted(warnings, "warning")} below.`] : []),
  ];
  const [caveat, tone] = [
    caveats.join(""),
    caveats.length > 0 || compared === 0 ? "warning" : "good",
  ] as const;
  const uncompared = compared === 0 ? `Nothing was compared: ${whyNotCompared(graph)}.` : "";
  if (texts.render.trim() === "")
    return ["Paste, open or drop the manifests that you are about to apply.", ""];
  if (exitCode === 2)
    return [
      `Nothing was compared. This cannot be read: ${inPageWords(findings[0]?.message ?? "")}.`,
      "error",
    ];
  if (exitCode === 1) return [`This cannot be repaired safely. The findings say why.${caveat}`, "error"];
  const repair =
    refused > 0
      ? `As rendered, the API server refuses ${counted(refused, "workload")}. Repaired, the selectors are accepted.`
      : changes.length > 0
        ? "Selectors were changed, as shown below."
        : compared > 0
          ? `No selector needs a repair, in ${counted(compared, "workload")} compared.`
          : "";
  return [`${repair} ${uncompared}`.trim() + caveat, tone];
}

export function countCompared({ workloads }: Result["graph"]): number {
  return workloads.filter(({ running, rendered }) => running && rendered).length;
}

function whyNotCompared({ workloads }: Result["graph"]): string {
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
