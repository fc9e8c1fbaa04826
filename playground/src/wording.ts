// The findings are written for the command line. This page has editors where that has files and options.
import type { Finding } from "../../pkg/index.js";
import { TITLES, isField } from "./state";

const PASTE_RUNNING =
  "paste what is running, as `kubectl get deploy,sts,ds,job,svc,pods -o yaml` prints it, under Running";

/** For these rules, the page shows this text instead of the finding's own help. */
const HELP_BY_RULE: Record<string, string> = {
  "no-baseline": PASTE_RUNNING,
  "strip-unconfirmed": `if they are, stripping them changes the selector; to be sure, ${PASTE_RUNNING}`,
  "workload-unlocked": "add it to the lock under Running",
  "baseline-stale": "correct the pin, or the lock",
};

const PHRASES: [RegExp, string][] = [
  [/\b(?:the )?baseline,? baseline\b(?!:)/g, TITLES.baseline],
  [/\bthe baseline, (?=baseline:)/g, ""],
  [/\bcheck that the baseline\b/g, `check that ${TITLES.baseline}`],
  [/\bthere is no baseline\b/g, `${TITLES.baseline} is empty`],
  [/\bwith no baseline\b/g, `with nothing under ${TITLES.baseline}`],
  [/`--live` reads the cluster.*/g, PASTE_RUNNING],
  [/`--namespace`(?:, or `spec\.namespace`)?/g, "`spec.namespace` under Config"],
  [/`--strip ([^`]+)`/g, "`spec: {strip: {keys: [$1]}}` under Config"],
  [
    /`--live`(?:, or (?:with )?a dump (?:as the baseline,|that has the Pods))?/g,
    "a dump with the Pods, under Running,",
  ],
  [/,$/g, ""],
  [/is passed with `--baseline`/g, "goes under Running"],
  [/is passed with `--config`/g, "goes under Config"],
];

export function inPageWords(text: string): string {
  const reworded = PHRASES.reduce((soFar, [phrase, own]) => soFar.replace(phrase, own), text);
  return reworded.replace(/\b(baseline|render|config):(\d+)/g, (whole, field: string, line: string) =>
    isField(field) ? `${TITLES[field]}, line ${line}` : whole,
  );
}

export function helpOf({ tags }: Finding): string | undefined {
  return HELP_BY_RULE[tags.rule] ?? (tags.help === undefined ? undefined : inPageWords(tags.help));
}

export function aboutLink(differing: string[]): string {
  const about =
    "From a share link. It is a cut-down copy that has only kinds, names, labels and selectors, so it cannot be downloaded or applied.";
  return differing.length === 0
    ? about
    : `${about} The sender saw other findings under these rules: ${differing.join(", ")}.`;
}
