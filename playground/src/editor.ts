import { defaultKeymap, history, historyKeymap, isolateHistory } from "@codemirror/commands";
import { yaml } from "@codemirror/lang-yaml";
import { syntaxHighlighting } from "@codemirror/language";
import { lintGutter, setDiagnostics } from "@codemirror/lint";
import { searchKeymap } from "@codemirror/search";
import { EditorState, type Extension, type Line } from "@codemirror/state";
import { EditorView, highlightActiveLine, keymap, lineNumbers, placeholder } from "@codemirror/view";
import { classHighlighter } from "@lezer/highlight";
import type { Finding } from "../../pkg/index.js";
import { find } from "./dom";
import { setOrigin, trackingOrigin, type Origin } from "./origin";
import { inPageWords } from "./wording";

/** The extensions that the editors and the diff share. The stylesheet sets the colours, so they follow the theme. */
export function viewing(label: string): Extension {
  return [
    lineNumbers(),
    yaml(),
    syntaxHighlighting(classHighlighter),
    EditorView.contentAttributes.of({ "aria-label": label, tabindex: "0" }),
  ];
}

/** One input: an editor that also takes a file, opened or dropped. Tab is left to move the focus. */
export class Editor {
  readonly #view: EditorView;
  readonly #extensions: Extension;
  readonly #trouble: HTMLElement;

  constructor(card: HTMLElement, hint: string, onEdit: () => void) {
    this.#extensions = [
      viewing(find("h2", HTMLElement, card).textContent),
      placeholder(hint),
      history(),
      highlightActiveLine(),
      lintGutter(),
      keymap.of([...defaultKeymap, ...historyKeymap, ...searchKeymap]),
      EditorView.updateListener.of(({ docChanged }) => {
        if (!docChanged) return;
        this.#showTrouble("");
        onEdit();
      }),
    ];
    this.#trouble = find(".trouble", HTMLElement, card);
    this.#view = new EditorView({ parent: find(".editor", HTMLElement, card) });
    const open = (file: File | undefined): void => {
      if (this.state.readOnly) {
        this.#showTrouble("This is not your own work, so it cannot be edited. Go to Your work first.");
        return;
      }
      file
        ?.arrayBuffer()
        .then(decode)
        .then(
          (text) => this.replace({ text, isFromLink: false }),
          () => this.#showTrouble(`${file.name} could not be read as text. Save it as UTF-8.`),
        );
    };
    const picker = find("input", HTMLInputElement, card);
    find("button", HTMLButtonElement, card).addEventListener("click", () => picker.click());
    picker.addEventListener("change", () => {
      open(picker.files?.[0]);
      picker.value = "";
    });
    card.addEventListener("dragover", (event) => event.preventDefault());
    const drop = (event: DragEvent): void => {
      if (!event.dataTransfer?.files.length) return;
      event.preventDefault();
      event.stopPropagation();
      open(event.dataTransfer.files[0]);
    };
    // This listener runs before CodeMirror's own, which would insert the file instead of replacing the text.
    card.addEventListener("drop", drop, { capture: true });
  }

  /** A text with an undo history of its own, which the editor can show and put away again. */
  newState(origin: Origin, isReadOnly: boolean): EditorState {
    const extensions = [this.#extensions, trackingOrigin(origin), EditorState.readOnly.of(isReadOnly)];
    return EditorState.create({ doc: origin.text, extensions });
  }

  get state(): EditorState {
    return this.#view.state;
  }

  set state(state: EditorState) {
    this.#view.setState(state);
    this.#showTrouble("");
  }

  /** Replaces all of the text, as one step that undo takes back. */
  replace(origin: Origin): void {
    this.#view.dispatch({
      changes: { from: 0, to: this.state.doc.length, insert: origin.text },
      selection: { anchor: 0 },
      effects: setOrigin.of(origin),
      annotations: isolateHistory.of("full"),
    });
    this.#view.scrollDOM.scrollTo(0, 0);
  }

  #showTrouble(text: string): void {
    this.#trouble.textContent = text;
    this.#trouble.hidden = text === "";
  }

  mark(findings: Finding[]): void {
    const diagnostics = findings.map(({ severity, message, tags }) => {
      const { from, to, text } = this.#line(Number(tags.line));
      return { from: to - text.trimStart().length || from, to, severity, message: inPageWords(message) };
    });
    this.#view.dispatch(setDiagnostics(this.#view.state, diagnostics));
  }

  jumpTo(line: number): void {
    const { from } = this.#line(line);
    this.#view.dispatch({
      selection: { anchor: from },
      effects: EditorView.scrollIntoView(from, { y: "center" }),
    });
    this.#view.dom.scrollIntoView({ block: "nearest" });
    this.#view.focus();
  }

  #line(number: number): Line {
    const { doc } = this.#view.state;
    return doc.line(Math.min(Math.max(number, 1), doc.lines));
  }
}

/** Reads UTF-8, or UTF-16 with a byte-order mark, which is what `kubectl get > file` writes in PowerShell. */
function decode(buffer: ArrayBuffer): string {
  const first = new Uint8Array(buffer).at(0);
  const encoding = first === 0xff ? "utf-16le" : first === 0xfe ? "utf-16be" : "utf-8";
  return new TextDecoder(encoding, { fatal: true }).decode(buffer);
}
