import { showDiff } from "./diff";
import { element, find, withCode } from "./dom";
import { enter, hasWorkSetAside, keepDraft, setWorkAside, takeWorkBack } from "./draft";
import { Editor } from "./editor";
import { Engine } from "./engine";
import { fieldOf, showFindings } from "./findings";
import { showPicture } from "./picture";
import { PRESETS, type Preset } from "./presets";
import { helmRecipe, kustomizeRecipe } from "./recipe";
import { fromFragment } from "./share";
import { offerLink } from "./sharing";
import { FIELDS, mapFields, type Texts, type Work } from "./state";
import { markBusy, markStale, showNotice, showStatus, verdict } from "./status";
import { showSummary } from "./summary";
import { aboutLink } from "./wording";
import type { Result, Shareable } from "./worker";

const TYPING_PAUSE_MS = 150;
const HINTS: Texts = {
  baseline: "Paste or drop what is running. Leave it empty for a first install.",
  render: "Paste or drop the manifests that you are about to apply.",
  config: "For example:\nspec:\n  strip:\n    keys: [app.kubernetes.io/part-of]",
};

const button = (id: string): HTMLButtonElement => find(`#${id}`, HTMLButtonElement);
const editors = mapFields(
  (field) =>
    new Editor(
      find(`[data-editor=${field}]`, HTMLElement),
      HINTS[field],
      (isReplaced) => onEdit(isReplaced && field === "render"),
      showNotice,
    ),
);
const texts = (): Texts => mapFields((field) => editors[field].text);
const engine = new Engine(show, (hasLoaded) => {
  markStale(true);
  const trouble = hasLoaded
    ? "The repair stopped twice on this input."
    : "The page could not load its WebAssembly module, so nothing was checked. Your input is not at fault.";
  showStatus(trouble, "error", () => run(false));
});
let output: string | null = null;
let latest: Result | undefined;
let pause: ReturnType<typeof setTimeout> | undefined;
/** The example in the editors, until it is edited. */
let example: Preset | undefined;
let shared: Work["shared"];

function onEdit(hasNewRender: boolean): void {
  example = undefined;
  if (hasNewRender) shared = undefined;
  tellStory();
  markBusy();
  offer(null, false);
  // The link no longer says what is in the editors.
  history.replaceState(history.state, "", location.pathname);
  clearTimeout(pause);
  pause = setTimeout(() => run(false), TYPING_PAUSE_MS);
}

function run(isForSharing: boolean): void {
  clearTimeout(pause);
  saveDraft();
  engine.submit({ texts: texts(), isForSharing });
}

/** An example that has not been edited is no work to keep. */
function ownWork(): Work | undefined {
  const isEmpty = FIELDS.every((field) => editors[field].text === "");
  return example || isEmpty ? undefined : { texts: texts(), shared };
}

function saveDraft(): void {
  find("#unkept", HTMLElement).hidden =
    keepDraft(example ? undefined : { texts: texts(), shared }) || !ownWork();
}

function show(result: Result): void {
  for (const field of FIELDS)
    editors[field].mark(result.findings.filter((finding) => fieldOf(finding) === field));
  showFindings(result.findings, (field, line) => editors[field].jumpTo(line));
  showStatus(...verdict(result));
  markStale(result.exitCode === 2);
  offer(shared ? null : result.output, result.exitCode !== 2);
  if (result.shareable !== undefined)
    share(result.shareable).catch((error: unknown) => showNotice((error as Error).message));
  if (result.exitCode === 2) return;
  latest = result;
  showSummary(result.workloads);
  showPicture(result.graph);
  showDiff(result);
  showRecipe();
}

function offer(text: string | null, hasRecipe: boolean): void {
  button("copy-recipe").disabled = !hasRecipe;
  output = text;
  button("copy-output").disabled = button("download").disabled = text === null;
}

function showRecipe(): void {
  const recipe =
    find("[name=host]:checked", HTMLInputElement).value === "helm" ? helmRecipe : kustomizeRecipe;
  if (latest) find("#recipe", HTMLElement).textContent = recipe(latest);
}

function load(work: Work, preset?: Preset): void {
  for (const field of FIELDS) editors[field].text = work.texts[field];
  onEdit(true);
  [example, shared] = [preset, work.shared];
  tellStory();
}

function tellStory(): void {
  find("#story", HTMLElement).replaceChildren(
    ...withCode(example?.story ?? (shared ? aboutLink(shared.differing) : "Your own manifests.")),
  );
  for (const choice of document.querySelectorAll("#presets [aria-pressed]"))
    choice.ariaPressed = String(choice.textContent === example?.title);
  button("restore").hidden = !hasWorkSetAside();
}

function choose(preset: Preset | undefined): void {
  const work = ownWork();
  const isKept = !work || setWorkAside(work);
  showNotice(isKept ? "" : "This tab cannot store your work, so restore it before you reload.");
  load({ texts: preset?.texts ?? mapFields(() => "") }, preset);
}

function restore(): void {
  const work = takeWorkBack(ownWork());
  if (work) load(work);
}

async function loadFromAddress(): Promise<void> {
  const fragment = location.hash;
  const { isNew, draft } = enter();
  const isLink = fragment.length > 1 && (isNew || !draft);
  const linked = isLink ? await fromFragment(fragment).catch(() => undefined) : undefined;
  const isDamaged = isLink && !linked;
  showNotice(isDamaged ? "This share link is damaged or cut short, so it was not opened." : "");
  const work = linked ?? draft;
  if (work) load(work);
  else if (PRESETS[0]) load({ texts: PRESETS[0].texts }, PRESETS[0]);
  if (!isDamaged) history.replaceState(history.state, "", location.pathname + fragment);
}

/** False where the browser does not allow it, as on a page that is not served securely. */
async function copy(text: string, from: HTMLButtonElement): Promise<boolean> {
  const label = (from.dataset.label ??= from.textContent);
  const isCopied = await Promise.resolve()
    .then(() => navigator.clipboard.writeText(text))
    .then(
      () => true,
      () => false,
    );
  from.textContent = isCopied ? "Copied" : "Not copied";
  setTimeout(() => (from.textContent = label), 1500);
  return isCopied;
}

async function share(shareable: Shareable | null): Promise<void> {
  showNotice("");
  const fragment = await offerLink(shareable);
  if (fragment === undefined) return;
  history.replaceState(history.state, "", fragment);
  saveDraft();
  const isCopied = await copy(location.href, button("share"));
  showNotice(isCopied ? "The link is copied." : "The link is in the address bar.");
}

function download(): void {
  const link = element("a", "");
  link.href = URL.createObjectURL(new Blob([output ?? ""], { type: "application/yaml" }));
  link.download = "repaired.yaml";
  link.click();
  URL.revokeObjectURL(link.href);
}

function setDark(isDark: boolean): void {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  button("theme").ariaPressed = String(isDark);
}

for (const preset of [...PRESETS, undefined]) {
  const choice = element("button", preset ? "" : "link", preset?.title ?? "Start empty");
  if (preset) choice.ariaPressed = "false";
  choice.addEventListener("click", () => choose(preset));
  button("restore").before(choice);
}
button("restore").addEventListener("click", restore);
button("skip").addEventListener("click", () => button("download").focus());
// An editor's own undo would bring back only its third of the work.
const undoExample = (event: KeyboardEvent): void => {
  const isUndo = event.key === "z" && (event.ctrlKey || event.metaKey) && !event.shiftKey;
  if (!isUndo || ownWork() || !hasWorkSetAside()) return;
  event.preventDefault();
  event.stopPropagation();
  restore();
};
addEventListener("keydown", undoExample, { capture: true });
button("share").addEventListener("click", () => run(true));
button("theme").addEventListener("click", () => setDark(button("theme").ariaPressed !== "true"));
button("download").addEventListener("click", download);
button("copy-output").addEventListener("click", () => void copy(output ?? "", button("copy-output")));
button("copy-recipe").addEventListener(
  "click",
  () => void copy(find("#recipe", HTMLElement).textContent, button("copy-recipe")),
);
for (const radio of document.querySelectorAll("[name=host]")) radio.addEventListener("change", showRecipe);
addEventListener("pagehide", saveDraft);
addEventListener("popstate", () => {
  saveDraft();
  void loadFromAddress();
});
setDark(matchMedia("(prefers-color-scheme: dark)").matches);
void loadFromAddress();
