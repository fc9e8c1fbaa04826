// Share links, and the work that a tab keeps.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { deployment, service, stream } from "./manifests.js";
import { click, clipboard, editor, example, inPage, open, output, status } from "./page.js";

const findings = (page) => page.locator("#findings li > p:not(.help)").allTextContents();
const [old, renamed] = ["web", "shop"].map((app) => [
  deployment("front", { app }),
  service("front", { app }),
]);

/** Gives the link, and what it holds, which must be what the page showed. */
async function share(page) {
  await click(page, "Share link");
  await page.locator("#sharing[open]").waitFor();
  const shown = await page.locator("#sharing pre").allTextContents();
  await click(page, "Copy link");
  await page.locator("#notice", { hasText: "copied" }).waitFor();
  const link = await clipboard(page);
  const { baseline, render, config } = JSON.parse(
    gunzipSync(Buffer.from(link.split("#v1=")[1], "base64url")),
  );
  const held = [baseline, render, config];
  assert.deepEqual(held.filter(Boolean), shown);
  return { link, held: held.join("") };
}

async function load(page, render) {
  await open(page, "baseline", stream(...old));
  await open(page, "render", `# v${String(render.length)}\n---\n${render}`);
  await editor(page, "render")
    .getByText(`# v${String(render.length)}`)
    .waitFor();
  assert.match(await output(page), /front/);
}

inPage("no secret reaches the link, wherever it is", async (page) => {
  const secret = {
    apiVersion: "v1",
    kind: "Secret",
    metadata: { name: "key" },
    stringData: { key: "hunter2" },
  };
  const workload = structuredClone(renamed[0]);
  workload.metadata.annotations = {
    "kubectl.kubernetes.io/last-applied-configuration": JSON.stringify(secret),
  };
  workload.spec.template.spec.containers[0].env = [{ name: "PASSWORD", value: "hunter2" }];
  await load(
    page,
    [
      stream(workload),
      `${JSON.stringify({ kind: "List", items: [secret, { kind: "Template", objects: [secret] }] })}\n`,
      `# password: hunter2\n${stream(secret)}${stream(renamed[1])}`,
    ].join("---\n"),
  );
  assert.doesNotMatch((await share(page)).held, /hunter2|PASSWORD/);

  await open(page, "render", JSON.stringify([secret]));
  await status(page, "cannot be read");
  await click(page, "Share link");
  await page.locator("#notice", { hasText: "Correct the error first" }).waitFor();
});

inPage("the reader gets the same findings, whatever form the input had", async (page) => {
  const pulling = structuredClone(renamed[0]);
  pulling.spec.template.spec.imagePullSecrets = [{ name: "registry" }];
  const secret = "{apiVersion: v1, kind: Secret, metadata: {name: key}}";
  const reader = await page.context().newPage();
  for (const render of [
    JSON.stringify(pulling) + JSON.stringify(renamed[1]),
    [stream(renamed[0]), `${secret}\n`, stream(renamed[1])].join("...\n"),
    `kind: List\nitems:\n- ${secret}\n- {kind: Volume, mode: 0644}\n${renamed.map((one) => `- ${JSON.stringify(one)}\n`).join("")}`,
  ]) {
    await page.bringToFront();
    await load(page, render);
    const { link } = await share(page);
    await reader.goto("about:blank");
    await reader.goto(link);
    await status(reader, "refuses 1 workload");
    assert.deepEqual([await findings(reader), (await findings(page)).length], [await findings(page), 3]);
  }
});

inPage("a stored v1 link opens, and a damaged one is named", async (page) => {
  const link = page.url() + readFileSync("tests/fixtures/share-link-v1.txt", "utf8").trim();
  await page.goto(link);
  await page.locator("#findings", { hasText: "Deployment first: kept" }).waitFor();
  assert.equal(await editor(page, "config").textContent(), "# é ✓");
  await page.goto(link.slice(0, -20));
  await page.locator("#notice", { hasText: "damaged" }).waitFor();
});

inPage("work outlives a reload, whole and newest, and no other tab has it", async (page) => {
  await editor(page, "config").fill("# first");
  const whole = await output(page);
  await share(page);
  await page.reload();
  assert.equal(await output(page), whole);

  await editor(page, "config").fill("# second");
  await editor(page, "config").getByText("# second").waitFor();
  await page.reload();
  await status(page, "refuses 1 workload");
  assert.equal(await editor(page, "config").textContent(), "# second");

  const other = await page.context().newPage();
  await other.goto(page.url());
  await other.getByText(example("pytorch-operator/README.md").split("\n")[2].slice(0, 20)).waitFor();
  assert.equal(await other.evaluate(() => localStorage.length), 0);
});

const config = (page, text) => editor(page, "config").getByText(text, { exact: true }).waitFor();

inPage("no link, example or step through the history changes the work or its undo history", async (page) => {
  const { link } = await share(page);
  await editor(page, "config").fill("# mine");
  const own = await output(page);
  for (const wander of [
    () => page.goto(link),
    () =>
      page
        .goto(link)
        .then(() => page.goBack())
        .then(() => page.goForward()),
    () => click(page, "KAAP"),
  ]) {
    await wander();
    await page.locator("#read-only").waitFor();
    await editor(page, "config").press("x");
    await editor(page, "config").press("Control+z");
    await click(page, "Your work");
    await config(page, "# mine");
    assert.equal(await output(page), own);
  }
  await editor(page, "config").press("Control+z");
  await editor(page, "config").getByText("# mine").waitFor({ state: "detached" });
});

inPage("a link replaces the work only when asked to, and is never downloadable", async (page) => {
  const isDownloadable = async () => {
    await page.locator("#status:not(.busy)").waitFor();
    return page.isEnabled("#download");
  };
  await load(page, stream(...renamed));
  const own = await output(page);
  await page.goto(page.url() + readFileSync("tests/fixtures/share-link-v1.txt", "utf8").trim());
  await click(page, "Replace your work with this");
  assert.equal(await isDownloadable(), false);
  await open(page, "render", stream(...old));
  await editor(page, "render").getByText("front").first().waitFor();
  assert.equal(await isDownloadable(), true);
  await editor(page, "render").press("Control+z");
  assert.equal(await isDownloadable(), false);
  for (const field of ["baseline", "render", "config"]) await editor(page, field).press("Control+z");
  assert.equal(await output(page), own);
});

inPage("full storage is named, and what was stored stays", async (page) => {
  await editor(page, "config").fill("# stored");
  await output(page);
  await open(page, "render", `# ${"x".repeat(6_000_000)}`);
  await page.locator("#unkept").waitFor();
  await page.reload();
  await config(page, "# stored");
});

inPage("a lock under Running is shared, and gives the reader the same findings", async (page) => {
  await load(page, stream(...renamed));
  await open(page, "baseline", execFileSync("pkg/bin.js", ["lock"], { input: stream(...old) }));
  await editor(page, "baseline").getByText("SelectorLock").waitFor();
  await page.locator("#status:not(.busy)").waitFor();
  const reader = await page.context().newPage();
  await reader.goto((await share(page)).link);
  await status(reader, "refuses 1 workload");
  assert.deepEqual(await findings(reader), await findings(page));
});

inPage("a link has no other immutable field, and says which findings it leaves out", async (page) => {
  const objects = (changing) => {
    const { spec, ...rest } = deployment("db", { app: "db" });
    const claim = { metadata: { name: "data", annotations: { token: "hunter2" }, labels: { changing } } };
    const csi = { driver: "d", volumeHandle: changing, volumeAttributes: { password: "hunter2" } };
    return stream(
      { ...rest, kind: "StatefulSet", spec: { ...spec, volumeClaimTemplates: [claim] } },
      { apiVersion: "v1", kind: "PersistentVolume", metadata: { name: "disk" }, spec: { csi } },
      {
        apiVersion: "storage.k8s.io/v1",
        kind: "StorageClass",
        metadata: { name: "fast" },
        parameters: { password: "hunter2", changing },
      },
    );
  };
  await open(page, "baseline", objects("a"));
  await open(page, "render", objects("b"));
  await page.locator("#findings", { hasText: "StorageClass fast" }).waitFor();
  assert.doesNotMatch((await share(page)).held, /hunter2|volumeHandle/);
  assert.match(await page.textContent("#sharing .warning"), /immutable-field for StorageClass fast/);
});
