import { Change, unifiedMergeView } from "@codemirror/merge";
import { EditorState } from "@codemirror/state";
import { EditorView } from "@codemirror/view";
import { find } from "./dom";
import { viewing } from "./editor";
import { countCompared } from "./status";
import type { Result } from "./worker";

const view = new EditorView({ parent: find("#diff", HTMLElement) });

export function showDiff({ shown, output, changes, graph }: Result): void {
  const instead = find("#no-diff", HTMLElement);
  instead.textContent =
    output === null
      ? "There is no safe repair, so there is no output."
      : countCompared(graph) > 0
        ? "Nothing needs to change."
        : "Nothing was changed, since nothing was compared.";
  instead.hidden = changes.length > 0;
  find("#diff", HTMLElement).hidden = !instead.hidden;
  if (output === null || changes.length === 0) return;
  const merge = unifiedMergeView({
    original: shown.render,
    mergeControls: false,
    highlightChanges: false,
    collapseUnchanged: { margin: 4, minSize: 3 },
    // The worker has done the comparing.
    diffConfig: { override: () => changes.map((change) => new Change(...change)) },
  });
  view.setState(
    EditorState.create({
      doc: shown.output,
      extensions: [viewing("Repaired, as a diff"), EditorState.readOnly.of(true), merge],
    }),
  );
}
