import { Change, unifiedMergeView } from "@codemirror/merge";
import { EditorState } from "@codemirror/state";
import { EditorView } from "@codemirror/view";
import { find } from "./dom";
import { viewing } from "./editor";
import { countCompared, whatIsAtRisk } from "./status";
import type { Result } from "./worker";

const view = new EditorView({ parent: find("#diff", HTMLElement) });

/** What the diff does not show by itself. */
function remarkOn({ output, changes, graph }: Result): string {
  if (output === null) return "There is no safe repair, so there is no output.";
  if (changes.length > 0) return whatIsAtRisk(graph);
  if (graph.atRisk.length > 0) return `Nothing was changed. ${whatIsAtRisk(graph)}`;
  return countCompared(graph) > 0
    ? "Nothing needs to change."
    : "Nothing was changed, since nothing was compared.";
}

export function showDiff(result: Result): void {
  const { shown, output, changes } = result;
  const instead = find("#no-diff", HTMLElement);
  instead.textContent = remarkOn(result);
  instead.hidden = instead.textContent === "";
  find("#diff", HTMLElement).hidden = changes.length === 0;
  if (output === null || changes.length === 0) return;
  const merge = unifiedMergeView({
    original: shown.render,
    mergeControls: false,
    highlightChanges: false,
    collapseUnchanged: { margin: 4, minSize: 3 },
    // The worker has worked out the changes already, so CodeMirror is given those and does not diff again.
    diffConfig: { override: () => changes.map((change) => new Change(...change)) },
  });
  view.setState(
    EditorState.create({
      doc: shown.output,
      extensions: [viewing("Repaired, as a diff"), EditorState.readOnly.of(true), merge],
    }),
  );
}
