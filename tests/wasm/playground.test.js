// The playground's editors, results and layout.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { gunzipSync } from "node:zlib";
import { deployment, service, stream } from "./manifests.js";
import { click, clipboard, editor, example, inPage, open, output, status } from "./page.js";

const LARGE_RENDER = "../shared/bench/kubeflow.yaml.gz";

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
  await status(page, "Nothing was compared");
  await editor(page, "config").fill("spec: {strip: {keys: [app]}}");
  await status(page, "Selectors were changed");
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
  await status(page, "No selector needs a repair");
  const [download] = await Promise.all([page.waitForEvent("download"), click(page, "Download")]);
  assert.equal(readFileSync(await download.path(), "utf8"), running);
});

inPage("a finding jumps to its line, by keyboard", async (page) => {
  await page.locator("#findings button").first().press("Enter");
  const line = example("pytorch-operator/rendered.yaml").split("\n").lastIndexOf("  selector:") + 1;
  assert.equal(await page.locator("#findings button").first().textContent(), `line ${line}`);
  assert.equal(await page.textContent("[data-editor=render] .cm-focused .cm-activeLine"), "  selector:");
  await page.keyboard.press("Tab");
  await page.locator("[data-editor=render] .cm-focused").waitFor({ state: "detached" });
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
  "at a phone's width nothing scrolls sideways, and each box shows its kind",
  async (page) => {
    await click(page, "Open Data Hub");
    await status(page, "refuses 8 workloads");
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
    const isCutOff = (kinds) =>
      kinds.some((kind) => kind.clientWidth === 0 || kind.scrollWidth > kind.clientWidth);
    assert.equal(await page.locator("#picture .kind").evaluateAll(isCutOff), false);
    assert.equal(await page.locator("figure.rendered .box.broken .kind").first().isVisible(), true);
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
    await click(page, "Your work");
    await editor(page, "config").fill("spec: {strip: {keys: [app.kubernetes.io/name]}}");
    await open(page, "render", gunzipSync(readFileSync(LARGE_RENDER)));
    await status(page, "Selectors were changed");
    assert.ok((await page.locator("*").count()) < 5000);
    await click(page, "Share link");
    assert.doesNotMatch(await page.locator("#sharing[open] .contents").textContent(), /openAPIV3Schema/);
  },
  { skip: !existsSync(LARGE_RENDER) && `needs ${LARGE_RENDER}` },
);

inPage("the table comes first, with the restarts on top", async (page) => {
  await open(page, "baseline", stream(deployment("calm", { app: "a" }), deployment("web", { app: "w" })));
  await open(
    page,
    "render",
    stream(deployment("calm", { app: "b" }), deployment("web", { app: "w", team: "t" })),
  );
  await status(page, "refuses 2 workloads");
  assert.equal(
    await page.locator("#status + .card .hint").textContent(),
    "2 workloads; with the repair, 1 will restart for new pod labels or affinity terms",
  );
  assert.deepEqual(await page.locator("#summary td:nth-child(2)").allTextContents(), ["yes", "no"]);
  assert.equal(await page.textContent("#findings-count"), "1 warning, 2 notes");
});

inPage("it is never green where nothing was compared", async (page) => {
  const render = example("pytorch-operator/rendered.yaml");
  for (const [baseline, about, why] of [
    [stream(service("web", { app: "web" })), render, "no workload under Running"],
    [stream(deployment("other", { app: "other" })), render, "no workload is on both sides"],
    [render, example("pytorch-operator/overlay/kustomization.yaml"), "kustomization"],
  ]) {
    await open(page, "baseline", baseline);
    await open(page, "render", about);
    await status(page, new RegExp(`^Nothing was compared.*${why}`));
    assert.notEqual(await page.getAttribute("#status", "class"), "good");
  }
});

inPage("a half-typed ConfigMap is an error too", async (page) => {
  await open(page, "render", `${example("open-data-hub/rendered.yaml")}---\nkind: ConfigMap\ndata: [\n`);
  await status(page, "cannot be read");
  assert.equal(await page.isDisabled("#download"), true);
});

inPage("the workloads that Running lacks are counted and named", async (page) => {
  const [web, db] = ["web", "db"].map((name) => deployment(name, { app: name }));
  await open(page, "baseline", stream(web));
  await open(page, "render", stream(web, db));
  await status(page, "1 of 2 compared. Running does not have Deployment db.");
  assert.equal(await page.getAttribute("#status", "class"), "warning");
});

inPage("the status, the picture and the diff agree on a changed Job and an accepted error", async (page) => {
  const changing = (kind, value) => {
    const { spec, ...rest } = deployment("db", { app: "db" });
    spec.template.spec.containers[0].image = value;
    return kind === "Job"
      ? { ...rest, apiVersion: "batch/v1", kind, spec: { template: spec.template } }
      : { ...rest, kind, spec: { ...spec, serviceName: value } };
  };
  await open(page, "config", "spec: {accept: [StatefulSet/db]}");
  for (const kind of ["Job", "StatefulSet"]) {
    await open(page, "baseline", stream(changing(kind, "old")));
    await open(page, "render", stream(changing(kind, "new")));
    await status(page, new RegExp(`^The upgrade can still fail for ${kind} db`));
    assert.match(await page.textContent("#no-diff"), /can still fail/);
    assert.equal(await page.getAttribute("figure.repaired .box", "title"), `${kind} db: can still fail`);
  }
});

inPage("of many workloads the edited one is drawn, with its namespace", async (page) => {
  const fleet = [...Array(20).keys()].map((number) => deployment(`w${number}`, { app: `w${number}` }));
  const last = {
    ...deployment("web", { app: "web", team: "a" }),
    metadata: { name: "web", namespace: "shop" },
  };
  await open(page, "baseline", "");
  await open(page, "config", "spec: {strip: {keys: [team, '0o7']}}");
  await open(page, "render", stream(...fleet, last));
  await page.locator("figure.repaired strong", { hasText: "shop/web" }).waitFor();
  assert.match(await page.textContent("#recipe"), /- "0o7"/);
  await page.getByLabel("Helm").check();
  assert.match(await page.textContent("#recipe"), /--namespace NAMESPACE/);
});

inPage("the copied entry makes the same repair under kustomize", async (page) => {
  const overlay = "resources: [render.yaml]\ncommonLabels: {team: a}\nsortOptions: {order: fifo}\n";
  const folder = mkdtempSync(join(tmpdir(), "entry-"));
  const env = { ...process.env, PATH: folder + delimiter + process.env.PATH };
  writeFileSync(join(folder, "selector-guard"), `#!/bin/sh\nexec '${resolve("pkg/bin.js")}' "$@"\n`, {
    mode: 0o755,
  });
  writeFileSync(join(folder, "render.yaml"), stream(deployment("web", { app: "web", tier: "front" })));
  const build = (kustomization) => {
    writeFileSync(join(folder, "kustomization.yaml"), kustomization);
    const words = ["build", "--enable-alpha-plugins", "--enable-exec", folder];
    return execFileSync("kustomize", words, { env, encoding: "utf8", stdio: "pipe" });
  };
  await open(page, "baseline", "");
  await open(page, "render", build(overlay));
  for (const [config, said] of [
    ["", "Nothing was compared"],
    ["{apiVersion: v1, kind: ConfigMap, data: {strip.keys: tier}}", "Selectors were changed"],
  ]) {
    await open(page, "config", config);
    await status(page, said);
    await page.locator("#copy-recipe").click();
    writeFileSync(join(folder, "selector-guard.yaml"), await clipboard(page));
    assert.equal(build(`${overlay}transformers: [selector-guard.yaml]\n`), await output(page));
  }
  rmSync(folder, { recursive: true });
});

inPage("the workload that blocks a repair is drawn, among many that do not", async (page) => {
  const fleet = (more) =>
    [...Array(20).keys()].map((number) => deployment(`w${number}`, { app: `w${number}`, ...more }));
  const database = (serviceName) => {
    const { spec, ...rest } = deployment("db", { app: "db" });
    return { ...rest, kind: "StatefulSet", spec: { ...spec, serviceName } };
  };
  await open(page, "baseline", stream(...fleet({}), database("old")));
  await open(page, "render", stream(...fleet({ team: "a" }), database("new")));
  await status(page, "cannot be repaired");
  assert.equal(
    await page.locator("figure.repaired .box.broken").getAttribute("title"),
    "StatefulSet db: no safe repair",
  );
});

inPage("a module that does not load is said not to, and can be tried again", async (page) => {
  await page.context().route("**/*.wasm", (route) => route.abort());
  await page.reload();
  await status(page, "could not load");
  await page.context().unroute("**/*.wasm");
  await click(page, "Retry");
  await status(page, "refuses 1 workload");
});

inPage("CRLF comes back as CRLF, edited or not", async (page) => {
  const lineFeeds = await output(page);
  const downloaded = async () => {
    const [download] = await Promise.all([page.waitForEvent("download"), click(page, "Download")]);
    return readFileSync(await download.path(), "utf8");
  };
  await open(page, "render", `# a\n${example("pytorch-operator/rendered.yaml")}`.replaceAll("\n", "\r\n"));
  await editor(page, "render").getByText("# a", { exact: true }).waitFor();
  assert.equal(await downloaded(), `# a\n${lineFeeds}`.replaceAll("\n", "\r\n"));
  await editor(page, "render").press("Enter");
  assert.equal(await downloaded(), `\n# a\n${lineFeeds}`.replaceAll("\n", "\r\n"));
  assert.equal(
    await page.locator("#diff .cm-deletedLine").first().textContent(),
    "    app: pytorch-operator",
  );
});

inPage("the findings name the page's editors, and no option", async (page) => {
  const versioned = deployment("web", { app: "web", "app.kubernetes.io/version": "1.2" });
  const claiming = (name) => ({
    ...versioned,
    kind: "StatefulSet",
    spec: { ...versioned.spec, serviceName: name },
  });
  for (const [baseline, render, config, rule] of [
    ["", stream(versioned), "", "no-baseline"],
    ["", stream(versioned), "spec: {strip: {keys: [app]}}", "strip-unconfirmed"],
    [stream(deployment("other", { app: "other" })), stream(versioned), "", "baseline-unmatched"],
    [stream(claiming("old")), stream(claiming("new")), "", "immutable-field"],
  ]) {
    for (const [field, text] of Object.entries({ baseline, render, config })) await open(page, field, text);
    await page.locator("#findings .rule", { hasText: rule }).waitFor();
    const prose = (await page.locator("#findings p").allTextContents()).join("\n");
    assert.doesNotMatch(prose, /baseline|--(live|strip|namespace|config|output)/);
  }
});

inPage(
  "a baseline that is cut short or has no workload is not green, even with a strip config",
  async (page) => {
    const running = example("pytorch-operator/running.yaml");
    await open(page, "baseline", running.slice(0, running.lastIndexOf("  selector:")));
    await status(page, "cannot be read");
    assert.equal(await page.isDisabled("#copy-recipe"), true);
    await open(page, "baseline", stream(service("web", { app: "web" })));
    await status(page, "no workload under Running");
    assert.match(await page.textContent("#no-diff"), /nothing was compared/);
    await open(page, "config", "spec: {strip: {keys: [app]}}");
    await status(page, /^Selectors were changed.*no workload under Running/);
    assert.equal(await page.getAttribute("#status", "class"), "warning");
    assert.equal(await page.locator("figure.rendered .box.broken", { hasText: "refused" }).count(), 0);
    assert.equal(await page.locator("figure.running .box", { hasText: "Service" }).count(), 0);
    await open(page, "baseline", "");
    await page.locator("#summary .hint", { hasText: "and 1 may" }).waitFor();
  },
);

inPage("an example's pin is pointed out once there is something under Running", async (page) => {
  await click(page, "JobSet in Kubeflow");
  await open(page, "baseline", stream(deployment("web", { app: "web" })));
  await status(page, "Config has 1 pin");
  assert.notEqual(await page.getAttribute("#status", "class"), "good");
});

inPage("a finding about a running object jumps to its line under Running", async (page) => {
  await open(
    page,
    "baseline",
    stream(deployment("web", { app: "web" }), service("outside", { app: "web", tier: "a" }))
      .replace("    metadata:\n      labels:\n", "$&        tier: a\n")
      .replace(
        "  name: outside\n",
        "$&  annotations: {meta.helm.sh/release-name: other}\n  uid: a\n  resourceVersion: '1'\n",
      ),
  );
  await open(page, "render", stream(deployment("web", { app: "shop" })));
  await page.locator("#findings button", { hasText: "running, line" }).click();
  assert.equal(await page.textContent("[data-editor=baseline] .cm-focused .cm-activeLine"), "  selector:");
});

for (const width of [360, 1360]) {
  inPage(
    `long names are shown whole, at a width of ${width}`,
    async (page) => {
      const names = ["controller", "webhook"].map(
        (part) => `monitoring-kube-prometheus-stack-operator-admission-${part}`,
      );
      await open(page, "baseline", stream(...names.map((name) => deployment(name, { app: name }))));
      await open(page, "render", stream(...names.map((name) => deployment(name, { name }))));
      await status(page, "refuses 2 workloads");
      const isCutOff = (all) => all.some((name) => name.scrollWidth > name.clientWidth);
      assert.equal(await page.locator("#picture strong").evaluateAll(isCutOff), false);
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width);
    },
    { context: { viewport: { width, height: 800 } } },
  );
}

inPage("a large input is marked busy, all its findings can be read, and Download is near", async (page) => {
  const fleet = (key) =>
    stream(...[...Array(260).keys()].map((number) => deployment(`w${number}`, { [key]: `w${number}` })));
  await open(page, "baseline", fleet("app"));
  const busy = page.locator("#status.busy[aria-busy=true]").waitFor();
  await open(page, "render", fleet("name"));
  await busy;
  await status(page, "refuses 260 workloads");
  for (const left of [160, 60]) await page.locator("#findings").getByText(`Show more (${left} left)`).click();
  assert.equal(await page.locator("#findings .rule").count(), 260);
  await editor(page, "config").focus();
  for (const key of ["Tab", "Enter"]) await page.keyboard.press(key);
  assert.equal(await page.evaluate(() => document.activeElement.id), "download");
});

inPage(
  "the search panel follows the dark theme",
  async (page) => {
    await editor(page, "render").press("Control+f");
    const colours = (element) => [
      getComputedStyle(element).color,
      getComputedStyle(element).backgroundColor,
      getComputedStyle(element).backgroundImage,
    ];
    const ofPage = await page.locator("body").evaluate(colours);
    for (const part of [".cm-button", ".cm-textfield"])
      assert.deepEqual(await page.locator(part).first().evaluate(colours), ofPage);
  },
  { context: { colorScheme: "dark" } },
);

inPage("a file that cannot be read is named beside its editor, until the next good one", async (page) => {
  const trouble = page.locator("[data-editor=render] .trouble");
  await open(page, "render", [0xc3, 0x28]);
  await trouble.getByText("a.yaml could not be read").waitFor();
  await open(page, "render", example("pytorch-operator/running.yaml"));
  await trouble.waitFor({ state: "hidden" });
});
