// The reduced input that a share link carries.
import assert from "node:assert/strict";
import { existsSync, readFileSync, readdirSync } from "node:fs";
import { test } from "node:test";
import { parseAllDocuments } from "yaml";
import { reduce, repair } from "../../pkg/node.js";
import { deployment, service, stream } from "./manifests.js";

const CASES = "../shared/upgrades";
const MARKER = "planted-marker";
/** Where a value is read. This list is kept apart from the source on purpose. */
const READ = [
  /^\.(apiVersion|kind|items\.\d+\.(apiVersion|kind))$/,
  /\.metadata\.(name|namespace|deletionTimestamp|labels\..*|ownerReferences\.\d+\.(apiVersion|kind|name|controller))$/,
  /\.annotations\.(helm\.sh|meta\.helm\.sh|argocd\.argoproj\.io|selector-guard\.dev)\//,
  /[sS]elector(\.|$)|\.(namespaces|matchLabelKeys|mismatchLabelKeys)\.|\.subsets\.\d+\.labels\./,
  /\.spec\.(replicas|type|clusterIP|host|serviceName|podManagementPolicy|volumeClaimTemplates\..*|scaleTargetRef\.(kind|name))$/,
  /\.(topologyKey|whenUnsatisfiable)$/,
  /\.ports\.\d+\.(name|targetPort)$|\.status\.(phase|conditions\.\d+\.(type|status))$/,
];

const read = (path) => (existsSync(path) ? readFileSync(path, "utf8") : undefined);
const gist = ({ findings }) =>
  findings.map(({ tags, message }) => `${tags.rule} ${message.replaceAll(/:\d+/g, "")}`).sort();

function planted(value, path) {
  if (Array.isArray(value)) return value.map((item, index) => planted(item, `${path}.${String(index)}`));
  const isRead = (at) => READ.some((pattern) => pattern.test(at)) && !at.includes("nodeSelector");
  if (typeof value === "string") return isRead(path) ? value : `${value} ${MARKER}`;
  if (typeof value !== "object" || value === null) return value;
  const entries = Object.entries(value).map(([key, inner]) => [key, planted(inner, `${path}.${key}`)]);
  return Object.fromEntries(isRead(`${path}.${MARKER}`) ? entries : [...entries, [MARKER, MARKER]]);
}

function withMarkers(text) {
  if (text === undefined) return undefined;
  const documents = parseAllDocuments(text, { uniqueKeys: false, merge: true, version: "1.1" });
  const marked = documents.map((document) => JSON.stringify(planted(document.toJS(), "")));
  return marked.map((json) => `--- # ${MARKER}\n${json}\n`).join("");
}

async function holds(name, input) {
  assert.deepEqual(gist(await repair(await reduce(input))), gist(await repair(input)), name);
  const reduced = await reduce({
    ...input,
    render: withMarkers(input.render),
    baseline: withMarkers(input.baseline),
  });
  assert.match(reduced.render, /kind: /, name);
  assert.doesNotMatch(JSON.stringify(reduced), new RegExp(MARKER), name);
}

test("the examples keep their findings, and lose every other field", async () => {
  for (const name of readdirSync("examples")) {
    const [render, baseline] = ["rendered", "running"].map((file) => read(`examples/${name}/${file}.yaml`));
    await holds(name, { render, baseline });
  }
});

test("so do the upgrade cases", { skip: !existsSync(CASES) && `needs ${CASES}` }, async () => {
  for (const name of readdirSync(CASES)) {
    const [render, baseline, facts] = ["new.yaml", "old.yaml", "case.json"].map((file) =>
      read(`${CASES}/${name}/${file}`),
    );
    await holds(name, { render, baseline, config: `spec: {namespace: ${JSON.parse(facts).namespace}}` });
  }
});

test("a finding about a value that may be secret stays, and the value does not", async () => {
  const release = (app, password) => {
    const job = { ...deployment("seed", { job: "seed" }), apiVersion: "batch/v1", kind: "Job" };
    delete job.spec.selector;
    job.spec.template.spec.containers[0].env = [{ name: "PASSWORD", value: password }];
    const sealed = {
      apiVersion: "v1",
      kind: "Secret",
      metadata: { name: "key" },
      immutable: true,
      stringData: { password },
    };
    const data = { "scrape.conf": `password = ${password}\nselector = app=${app}` };
    const settings = { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "settings" }, data };
    const probe = {
      apiVersion: "example.com/v1",
      kind: "Probe",
      metadata: { name: "p" },
      spec: { podLabels: { app, password } },
    };
    return stream(deployment("web", { app }), service("web", { app }), job, sealed, settings, probe);
  };
  const input = { render: release("shop", "hunter2"), baseline: release("web", "hunter1") };
  const [reduced, rules] = [await reduce(input), gist(await repair(input)).join()];
  for (const rule of [
    "job-template-changed",
    "immutable-field",
    "unknown-selector ConfigMap",
    "unknown-selector Probe",
  ]) {
    assert.match(rules, new RegExp(rule));
  }
  assert.equal(gist(await repair(reduced)).join(), rules);
  assert.doesNotMatch(JSON.stringify(reduced), /hunter|password/i);
});
