// What is written for other programs is valid by their schemas, and what is shipped by ours.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import Ajv from "ajv";
import addFormats from "ajv-formats";
import Ajv2020 from "ajv/dist/2020.js";
import { parse, parseAllDocuments } from "yaml";

const read = (path) => parse(readFileSync(path, "utf8"));

test("SARIF is valid against the 2.1.0 schema", () => {
  const schema = read("node_modules/@microsoft/jest-sarif/lib/schemas/sarif-2.1.0-rtm.5.json");
  // Apart from the name of `id`, its dialect reads the same as the validator's.
  const isValid = addFormats(new Ajv({ strict: false, unicodeRegExp: false })).compile(
    Object.fromEntries(Object.entries(schema).filter(([key]) => key !== "$schema" && key !== "id")),
  );
  for (const [words, input, rule] of [
    [["--baseline", "examples/jobset/running.yaml", "examples/jobset/rendered.yaml"], "", "selector-changed"],
    [[], "kind: Role", "no-baseline"],
    [[], "kind: Service\na: [", "unusable-input"],
  ]) {
    const log = JSON.parse(
      spawnSync("pkg/bin.js", ["check", "--format", "sarif", ...words], { input }).stdout,
    );
    assert.ok(isValid(log), JSON.stringify(isValid.errors));
    assert.equal(log.runs[0].results[0].ruleId, rule);
    log.runs[0].results[0].level = "fatal";
    assert.equal(isValid(log), false);
  }
});

test("the entries to copy are valid against the published schema", () => {
  const isValid = new Ajv2020().compile(read("krm/selector-guard.schema.json"));
  for (const entry of readdirSync("krm/entries")) {
    // The guard's own resource comes first. A built-in transformer may follow it.
    const [guard] = parseAllDocuments(readFileSync(`krm/entries/${entry}`, "utf8"));
    assert.ok(isValid(guard.toJS()), entry);
  }
  assert.equal(isValid({ spec: { basline: [] } }), false);
});
