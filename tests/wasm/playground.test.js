// The built playground, in real Chromium.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { after, before, test } from "node:test";
import { gunzipSync } from "node:zlib";
import { chromium } from "playwright-core";
import { preview } from "vite";

const LARGE_RENDER = "../shared/bench/kubeflow.yaml.gz";
const example = (path) => readFileSync(`examples/${path}`, "utf8");
let server, browser, origin;

before(async () => {
  server = await preview({ root: "playground", logLevel: "silent", preview: { port: 0 } });
  origin = server.resolvedUrls.local[0];
  browser = await chromium.launch({
    executablePath: execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
    args: ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
});

after(async () => {
  await browser?.close();
  await server?.close();
});

/** Every test also fails on a page error, a blocked load, or a request to another origin. */
function inPage(name, body, { context: settings, ...options } = {}) {
  test(name, options, async () => {
    const context = await browser.newContext({
      permissions: ["clipboard-read", "clipboard-write"],
      ...settings,
    });
    const page = await context.newPage();
    const faults = [];
    context.on("request", (request) => request.url().startsWith(origin) || faults.push(request.url()));
    page.on("pageerror", (error) => faults.push(error.message));
    page.on(
      "console",
      (message) => message.text().includes("Content Security Policy") && faults.push(message.text()),
    );
    await page.goto(origin);
    await status(page, "refuses 1 workload");
    await body(page);
    await context.close();
    assert.deepEqual(faults, []);
  });
}

const status = (page, text) => page.locator("#status", { hasText: text }).waitFor();
const click = (page, name) => page.getByRole("button", { name, exact: true }).click();
const clipboard = (page) => page.evaluate(() => navigator.clipboard.readText());
const editor = (page, field) => page.locator(`[data-editor=${field}] .cm-content`);
const open = (page, field, text) =>
  page.setInputFiles(`[data-editor=${field}] input`, {
    name: "a.yaml",
    mimeType: "text/yaml",
    buffer: Buffer.from(text),
  });

async function output(page) {
  await page.locator("#copy-output").click();
  return clipboard(page);
}

inPage("each preset is repaired", async (page) => {
  for (const [title, rule, refused, cutOff] of [
    ["JobSet in Kubeflow", "selector-pinned", "1 workload", 1],
    ["NVIDIA device plugin", "label-overridden", "1 workload", 1],
    ["Open Data Hub", "selector-pinned", "8 workloads", 2],
    ["KAAP", "pod-label-added", "1 workload", 0],
    ["pytorch-operator", "consumer-adjusted", "1 workload", 1],
  ]) {
    await click(page, title);
    assert.match(await output(page), /^kind: (Deployment|DaemonSet|StatefulSet)$/m);
    await status(page, `refuses ${refused}`);
    assert.ok((await page.locator("#findings .rule").allTextContents()).includes(rule), title);
    assert.equal(
      await page.locator("#diff .cm-changedLine, #diff .cm-deletedLine").first().isVisible(),
      true,
    );
    // A pin alone does not say what the Service selects today, but what it would miss is known.
    assert.equal(await page.locator("figure.rendered path.broken").count(), cutOff, title);
    assert.equal(await page.locator("figure.repaired .broken").count(), 0, title);
  }
});

inPage("typing changes the result and the recipe", async (page) => {
  await editor(page, "baseline").fill("");
  await status(page, "Nothing to repair");
  await editor(page, "config").fill("spec: {strip: {keys: [app]}}");
  await status(page, "Keys were taken out");
  assert.match(await output(page), /matchLabels:\n {6}name: pytorch-operator\n/);
  await page.locator("#copy-recipe").click();
  assert.match(await clipboard(page), /path: selector-guard\nspec:\n {2}strip:\n {4}keys:\n {6}- app\n/);
  await page.getByLabel("Helm").check();
  assert.match(await page.textContent("#recipe"), /selector-guard --config selector-guard.yaml helm upgrade/);
});

inPage("a file can be dropped, and the output downloaded", async (page) => {
  const running = example("pytorch-operator/running.yaml");
  const dataTransfer = await page.evaluateHandle((text) => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([text], "running.yaml"));
    return transfer;
  }, running);
  await editor(page, "render").dispatchEvent("drop", { dataTransfer });
  await status(page, "Nothing to repair");
  const [download] = await Promise.all([page.waitForEvent("download"), click(page, "Download")]);
  assert.equal(readFileSync(await download.path(), "utf8"), running);
});

inPage("a finding jumps to its line, by keyboard", async (page) => {
  await page.locator("#findings button").first().press("Enter");
  const line = example("pytorch-operator/rendered.yaml").split("\n").lastIndexOf("  selector:") + 1;
  assert.equal(await page.locator("#findings button").first().textContent(), `line ${line}`);
  assert.equal(await page.textContent("[data-editor=render] .cm-focused .cm-activeLine"), "  selector:");
  await page.keyboard.press("Tab");
  assert.equal(await page.locator("[data-editor=render] .cm-focused").count(), 0);
});

inPage("a share link comes back the same, less its Secrets", async (page) => {
  const secret = (name) => ({
    apiVersion: "v1",
    kind: "Secret",
    metadata: { name },
    data: { key: "hunter2" },
  });
  const render = example("pytorch-operator/rendered.yaml");
  const list = JSON.stringify({ kind: "List", items: [secret("listed"), { kind: "Role", rules: ["kept"] }] });
  await open(
    page,
    "render",
    `${render}---\nkind: "Secret"\ndata: {key: hunter2}\n---\n${list}\n---\nkind: Secret\ndata: [hunter2\n`,
  );
  await editor(page, "config").fill("# é ✓");
  const shared = await output(page);
  await click(page, "Share link");
  await page.locator("#notice", { hasText: "3 Secrets left out" }).waitFor();
  const link = await clipboard(page);
  assert.doesNotMatch(gunzipSync(Buffer.from(link.split("#v1=")[1], "base64url")).toString(), /hunter2/);
  await page.goto("about:blank");
  await page.goto(link);
  const returned = await output(page);
  assert.equal(
    returned.slice(0, shared.indexOf('---\nkind: "Secret"')),
    shared.split('---\nkind: "Secret"')[0],
  );
  assert.match(returned, /kept/);
  assert.equal(await editor(page, "config").textContent(), "# é ✓");

  await page.goto(link.slice(0, -20));
  await page.locator("#notice", { hasText: "damaged" }).waitFor();
});

inPage("half-typed YAML is marked at its line, and the last result is kept as stale", async (page) => {
  await editor(page, "render").fill("kind: Deployment\nspec:\n  selector: {app: [\n");
  await status(page, "cannot be read");
  assert.equal(await page.textContent("#findings button"), "line 3");
  await page.locator("[data-editor=render] .cm-lint-marker-error").waitFor();
  assert.equal(await page.locator(".stale #diff .cm-deletedLine").first().isVisible(), true);
  assert.equal(await page.isDisabled("#download"), true);
  await page.keyboard.press("Control+z");
  await status(page, "refuses 1 workload");
  assert.equal(await page.locator(".stale").count(), 0);
});

inPage("markup in a name stays text", async (page) => {
  const markup = "<img src=x onerror=alert(1)>";
  const rename = (text) => text.replaceAll("\n  name: pytorch-operator", `\n  name: "${markup}"`);
  await open(page, "baseline", rename(example("pytorch-operator/running.yaml")));
  await open(page, "render", rename(example("pytorch-operator/rendered.yaml")));
  await page.locator("#findings", { hasText: `Deployment ${markup}: kept` }).waitFor();
  assert.equal(await page.locator("#picture strong").first().textContent(), markup);
  assert.equal(await page.locator("img[src=x]").count(), 0);
});

inPage("a worker that fails or is killed is replaced", async (page) => {
  await page.workers()[0].evaluate(() => void setTimeout(() => reportError(new Error("trap"))));
  await click(page, "Open Data Hub");
  await status(page, "refuses 8 workloads");
  await page
    .workers()
    .at(-1)
    .evaluate(() => void setTimeout(close));
  await click(page, "KAAP");
  await status(page, "refuses 1 workload");
});

inPage(
  "a phone's width needs no sideways scrolling",
  async (page) => {
    await click(page, "Open Data Hub");
    await status(page, "refuses 8 workloads");
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
    const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    const dark = await background();
    await click(page, "Dark theme");
    assert.notEqual(await background(), dark);
  },
  { context: { viewport: { width: 360, height: 740 }, colorScheme: "dark" } },
);

inPage(
  "a whole platform's render is worked on, and drawn only in part",
  async (page) => {
    await click(page, "Start empty");
    await editor(page, "config").fill("spec: {strip: {keys: [app.kubernetes.io/name]}}");
    await open(page, "render", gunzipSync(readFileSync(LARGE_RENDER)));
    await status(page, "Keys were taken out");
    assert.ok((await page.locator("*").count()) < 5000);
    await click(page, "Share link");
    await page.locator("#notice", { hasText: "too large" }).waitFor();
  },
  { skip: !existsSync(LARGE_RENDER) && `needs ${LARGE_RENDER}` },
);
