// The module's own interface. The Rust tests cover its command, run with SELECTOR_GUARD set.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { repair } from "../../pkg/node.js";

const [render, baseline] = ["rendered", "running"].map((name) =>
  readFileSync(`examples/jobset/${name}.yaml`, "utf8"),
);
const command = (...words) => spawnSync("pkg/bin.js", words, { input: render, encoding: "utf8" });

test("repair gives the command's output and findings, as data", async () => {
  const outcome = await repair({ render, baseline });
  const run = command("--baseline", "examples/jobset/running.yaml", "--format", "json");
  const messages = (findings) => findings.map((finding) => finding.message);
  assert.deepEqual([outcome.exitCode, outcome.output], [0, run.stdout]);
  assert.deepEqual(messages(outcome.findings), messages(JSON.parse(run.stderr).results));
  const [{ rendered, repaired }] = outcome.graph.consumers;
  assert.deepEqual([rendered, repaired], [[{ workload: 0, broken: true }], [{ workload: 0, broken: false }]]);
});

test("unusable input is a finding, and a wrong type is a TypeError", async () => {
  const { exitCode, output, findings } = await repair({ render, config: "spec:\n  live: maybe" });
  assert.deepEqual(
    [exitCode, output, findings[0].file.path, findings[0].tags.line],
    [2, null, "config", "2"],
  );
  await assert.rejects(repair({ render: Buffer.from(render) }), TypeError);
});

test("what needs a cluster is refused", () => {
  for (const words of [["--live"], ["helm", "upgrade", "--install"], ["migrate"]]) {
    const { status, stdout, stderr } = command(...words);
    assert.deepEqual([status, stdout], [2, ""]);
    assert.match(stderr, /needs a cluster/);
  }
});
