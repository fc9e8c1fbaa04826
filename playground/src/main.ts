import { showDiff } from "./diff";
import { counted, element, find, withCode } from "./dom";
import { Editor } from "./editor";
import { Engine } from "./engine";
import { fieldOf, showFindings } from "./findings";
import { showPicture } from "./picture";
import { PRESETS, type Preset } from "./presets";
import { helmRecipe, kustomizeRecipe } from "./recipe";
import { fromFragment, toFragment } from "./share";
import { FIELDS, mapFields, type Texts } from "./state";
import { markStale, showNotice, showStatus, verdict } from "./status";
import type { Result } from "./worker";

const TYPING_PAUSE_MS = 150;
const HINTS: Texts = {
  baseline: "Paste or drop what is running. Leave it empty for a first install.",
  render: "Paste or drop the manifests that you are about to apply.",
  config: "For example:\nspec:\n  strip:\n    keys: [app.kubernetes.io/part-of]",
};

const button = (id: string): HTMLButtonElement => find(`#${id}`, HTMLButtonElement);
const editors = mapFields(
  (field) => new Editor(find(`[data-editor=${field}]`, HTMLElement), HINTS[field], onEdit, showNotice),
);
const texts = (): Texts => mapFields((field) => editors[field].text);
const engine = new Engine(show, () => {
  markStale(true);
  showStatus("The repair stopped twice on this input. Any edit tries again.", "error");
});
let output: string | null = null;
let pause: ReturnType<typeof setTimeout> | undefined;

function onEdit(): void {
  tellStory(undefined);
  offer(null);
  clearTimeout(pause);
  pause = setTimeout(() => {
    showRecipe();
    engine.submit(texts());
  }, TYPING_PAUSE_MS);
}

function show(result: Result): void {
  for (const field of FIELDS)
    editors[field].mark(result.findings.filter((finding) => fieldOf(finding) === field));
  showFindings(result.findings, (field, line) => editors[field].jumpTo(line));
  markStale(result.exitCode === 2);
  offer(result.output);
  if (result.exitCode === 2) {
    showStatus(
      `This cannot be read: ${result.findings[0]?.message ?? ""}. The last good result is kept, marked as stale.`,
      "error",
    );
    return;
  }
  showStatus(...verdict(result));
  showPicture(result.graph);
  showDiff(result);
}

function offer(text: string | null): void {
  output = text;
  button("copy-output").disabled = button("download").disabled = text === null;
}

function showRecipe(): void {
  const recipe =
    find("[name=host]:checked", HTMLInputElement).value === "helm" ? helmRecipe : kustomizeRecipe;
  find("#recipe", HTMLElement).textContent = recipe(texts());
}

function load(loaded: Texts, preset?: Preset): void {
  for (const field of FIELDS) editors[field].text = loaded[field];
  onEdit();
  tellStory(preset);
}

function tellStory(preset: Preset | undefined): void {
  find("#story", HTMLElement).replaceChildren(
    ...withCode(preset?.story ?? "Your own manifests. An example replaces them; undo brings them back."),
  );
  for (const choice of document.querySelectorAll("#presets [aria-pressed]"))
    choice.ariaPressed = String(choice.textContent === preset?.title);
}

async function loadFromAddress(): Promise<void> {
  const isLink = location.hash.length > 1;
  const shared = isLink ? await fromFragment(location.hash).catch(() => undefined) : undefined;
  showNotice(
    isLink && !shared ? "This share link is damaged or cut short, so here is an example instead." : "",
  );
  if (shared) load(shared);
  else if (PRESETS[0]) load(PRESETS[0].texts, PRESETS[0]);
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

async function share(): Promise<void> {
  const { fragment, secrets } = await toFragment(texts());
  history.replaceState(null, "", fragment);
  const where = (await copy(location.href, button("share")))
    ? "The link is copied."
    : "The link is in the address bar.";
  const leftOut =
    secrets > 0 ? `${counted(secrets, "Secret")} left out` : "Secrets are left out; there were none";
  showNotice(`${where} ${leftOut}. It holds everything else in the editors, environment variables included.`);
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
  choice.addEventListener("click", () => {
    history.replaceState(null, "", location.pathname);
    showNotice("");
    load(preset?.texts ?? mapFields(() => ""), preset);
  });
  find("#presets", HTMLElement).append(choice);
}
button("share").addEventListener(
  "click",
  () => void share().catch((error: unknown) => showNotice((error as Error).message)),
);
button("theme").addEventListener("click", () => setDark(button("theme").ariaPressed !== "true"));
button("download").addEventListener("click", download);
button("copy-output").addEventListener("click", () => void copy(output ?? "", button("copy-output")));
button("copy-recipe").addEventListener(
  "click",
  () => void copy(find("#recipe", HTMLElement).textContent, button("copy-recipe")),
);
for (const radio of document.querySelectorAll("[name=host]")) radio.addEventListener("change", showRecipe);
addEventListener("hashchange", () => void loadFromAddress());
setDark(matchMedia("(prefers-color-scheme: dark)").matches);
void loadFromAddress();
