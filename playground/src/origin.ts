// Where an editor's text came from. This is a part of the editor's state, so that undo brings it back with the text.
import { invertedEffects } from "@codemirror/commands";
import { EditorState, StateEffect, StateField, type Extension, type Transaction } from "@codemirror/state";

export interface Origin {
  /** The text as it was loaded. CodeMirror itself holds only line feeds, and would lose a file's CRLF. */
  text: string;
  isFromLink: boolean;
}

export const setOrigin = StateEffect.define<Origin>();

const field = StateField.define<Origin>({
  create: () => ({ text: "", isFromLink: false }),
  update: (origin, { effects }) =>
    effects.reduce((latest, effect) => (effect.is(setOrigin) ? effect.value : latest), origin),
});

export const originOf = (state: EditorState): Origin => state.field(field);

export function trackingOrigin(initial: Origin): Extension {
  const setsOrigin = ({ effects }: Transaction): boolean => effects.some((effect) => effect.is(setOrigin));
  return [
    field.init(() => initial),
    invertedEffects.of((change) => (setsOrigin(change) ? [setOrigin.of(originOf(change.startState))] : [])),
    // Once the user has pasted over all of a link's text, nothing of the link is left.
    EditorState.transactionExtender.of((change) => {
      const origin = originOf(change.startState);
      const isTyped = change.isUserEvent("input") || change.isUserEvent("delete");
      return origin.isFromLink && isTyped && replacesAll(change)
        ? { effects: setOrigin.of({ ...origin, isFromLink: false }) }
        : null;
    }),
  ];
}

function replacesAll({ changes, docChanged }: Transaction): boolean {
  let kept = 0;
  changes.iterGaps((_from, _to, length) => (kept += length));
  return docChanged && kept === 0;
}

/** With the line ends that the text had when it was loaded. */
export function textOf(state: EditorState): string {
  const { text } = originOf(state);
  if (state.toText(text).eq(state.doc)) return text;
  return state.doc.sliceString(0, state.doc.length, text.includes("\r\n") ? "\r\n" : "\n");
}
