// The reduced input that a share link carries.
import assert from "node:assert/strict";
import { existsSync, readFileSync, readdirSync } from "node:fs";
import { test } from "node:test";
import { parseAllDocuments } from "yaml";
import { reduce, repair } from "../../pkg/node.js";

const CASES = "../shared/upgrades";
const MARKER = "planted-marker";
/** Where a value is read. This list is kept apart from the source on purpose. */
const READ = [
  /^\.(apiVersion|kind|items\.\d+\.(apiVersion|kind))$/,
  /\.metadata\.(name|namespace|labels\..*|ownerReferences\.\d+\.(apiVersion|kind|name|controller))$/,
  /[sS]elector(\.|$)|\.(namespaces|matchLabelKeys|mismatchLabelKeys)\.|\.subsets\.\d+\.labels\./,
  /\.(spec\.host|topologyKey|subsets\.\d+\.name)$/,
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
  const pins = async (given) => gist(await repair(given)).filter((one) => one.startsWith("selector-pinned"));
  // The copy may have more pins, since it lacks the annotations that exempt a workload.
  const kept = new Set(await pins(await reduce(input)));
  for (const pin of await pins(input)) assert.ok(kept.has(pin), `${name}: ${pin}`);
  const reduced = await reduce({
    ...input,
    render: withMarkers(input.render),
    baseline: withMarkers(input.baseline),
  });
  assert.match(reduced.render, /kind: /, name);
  assert.doesNotMatch(JSON.stringify(reduced), new RegExp(MARKER), name);
}

test("the examples keep their pins, and lose all but kinds, names, labels and selectors", async () => {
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
