import { defaultKeymap, history, historyKeymap, isolateHistory } from "@codemirror/commands";
import { yaml } from "@codemirror/lang-yaml";
import { syntaxHighlighting } from "@codemirror/language";
import { lintGutter, setDiagnostics } from "@codemirror/lint";
import { searchKeymap } from "@codemirror/search";
import type { Extension, Line, Text } from "@codemirror/state";
import { EditorView, highlightActiveLine, keymap, lineNumbers, placeholder } from "@codemirror/view";
import { classHighlighter } from "@lezer/highlight";
import type { Finding } from "../../pkg/index.js";
import { find } from "./dom";
import { inPageWords } from "./wording";

/** Shared with the diff. Colours come from the stylesheet, so that they follow the theme. */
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
  /** CodeMirror holds line feeds only, so the text is also kept as it was loaded. */
  #loaded: { text: string; doc: Text } | undefined;

  /** `onEdit` is told whether all of the text was replaced. `onFile` gets what was wrong with a file, or "". */
  constructor(
    card: HTMLElement,
    hint: string,
    onEdit: (isReplaced: boolean) => void,
    onFile: (trouble: string) => void,
  ) {
    this.#view = new EditorView({
      parent: find(".editor", HTMLElement, card),
      extensions: [
        viewing(find("h2", HTMLElement, card).textContent),
        placeholder(hint),
        history(),
        highlightActiveLine(),
        lintGutter(),
        keymap.of([...defaultKeymap, ...historyKeymap, ...searchKeymap]),
        EditorView.updateListener.of(({ docChanged, changes }) => {
          let kept = 0;
          changes.iterGaps((_from, _to, length) => (kept += length));
          if (docChanged) onEdit(kept === 0);
        }),
      ],
    });
    const open = (file: File | undefined): void => {
      file
        ?.arrayBuffer()
        .then(decode)
        .then(
          (text) => {
            onFile("");
            this.text = text;
          },
          () => {
            onFile(`${file.name} could not be read as text.`);
          },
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
    // Ahead of CodeMirror, which would insert the file rather than replace the text.
    card.addEventListener("drop", drop, { capture: true });
  }

  get text(): string {
    const { doc } = this.#view.state;
    if (this.#loaded?.doc.eq(doc)) return this.#loaded.text;
    return doc.sliceString(0, doc.length, this.#loaded?.text.includes("\r\n") ? "\r\n" : "\n");
  }

  set text(text: string) {
    this.#loaded = { text, doc: this.#view.state.toText(text) };
    const changes = { from: 0, to: this.#view.state.doc.length, insert: this.#loaded.doc };
    this.#view.dispatch({ changes, selection: { anchor: 0 }, annotations: isolateHistory.of("full") });
    this.#view.scrollDOM.scrollTo(0, 0);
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

/** PowerShell writes UTF-16. */
function decode(buffer: ArrayBuffer): string {
  const first = new Uint8Array(buffer).at(0);
  const encoding = first === 0xff ? "utf-16le" : first === 0xfe ? "utf-16be" : "utf-8";
  return new TextDecoder(encoding, { fatal: true }).decode(buffer);
}
