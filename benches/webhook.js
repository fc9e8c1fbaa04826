#!/usr/bin/env node
// What the webhook adds to an update's latency, and its memory, with 10,000 pods in guarded namespaces.
// The peer is the same API server taking the same updates in namespaces that are not guarded.
// RATE is the number of workload updates in a second.
//   CONTROLLERS=none WEBHOOKS=1 scripts/with-cluster benches/webhook.js target/release/selector-guard
import { execFileSync, spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { Agent, request } from "node:https";
import { setTimeout as sleep } from "node:timers/promises";

const [NAMESPACES, APPS, PODS_PER_APP] = [20, 50, 10];
const [RATE, SECONDS] = [Number(process.env.RATE ?? 200), 20];
const ADDRESS = "127.0.0.1:18449";

const guard = process.argv[2];
const env = { ...process.env, KUBECONFIG: process.env.TEST_KUBECONFIG };
if (!guard || !env.KUBECONFIG) throw new Error("give the binary, and run this under scripts/with-cluster");
const config = JSON.parse(
  execFileSync("kubectl", ["config", "view", "--raw", "-o", "json"], { env, encoding: "utf8" }),
);
const { server, "certificate-authority": authority } = config.clusters[0].cluster;
const agent = new Agent({ keepAlive: true, ca: readFileSync(authority) });

/** @type {(method: string, path: string, body: object) => Promise<void>} */
function call(method, path, body) {
  const type = method === "PATCH" ? "application/merge-patch+json" : "application/json";
  const headers = { authorization: `Bearer ${config.users[0].user.token}`, "content-type": type };
  return new Promise((resolve, reject) => {
    const sent = request(`${server}${path}`, { method, headers, agent }, (answer) => {
      const failure = new Error(`${method} ${path}: ${answer.statusCode}`);
      answer.resume().on("end", () => (Number(answer.statusCode) < 300 ? resolve() : reject(failure)));
    });
    sent.on("error", reject).end(JSON.stringify(body));
  });
}

/** @type {(count: number) => number[]} */
const upTo = (count) => [...Array(count).keys()];
/** @type {(image: string) => object} */
const podSpec = (image) => ({ containers: [{ name: "main", image }] });

/** @type {(namespace: string, isGuarded: boolean) => Promise<void>} */
async function populate(namespace, isGuarded) {
  const labels = isGuarded ? { "selector-guard.dev/guard": "repair" } : {};
  await call("POST", "/api/v1/namespaces", { metadata: { name: namespace, labels } });
  const [core, apps] = ["api", "apis/apps"].map((root) => `/${root}/v1/namespaces/${namespace}`);
  for (const name of upTo(APPS).map((app) => `w${app}`)) {
    const template = { metadata: { labels: { app: name } }, spec: podSpec("example.com/app:1") };
    await call("POST", `${apps}/deployments`, {
      metadata: { name },
      spec: { selector: { matchLabels: { app: name } }, template },
    });
    await call("POST", `${core}/services`, {
      metadata: { name },
      spec: { clusterIP: "None", selector: { app: name } },
    });
    const ownerReferences = [
      { apiVersion: "apps/v1", kind: "ReplicaSet", name: `${name}-a1`, uid: name, controller: true },
    ];
    const metadata = {
      generateName: `${name}-a1-`,
      labels: { app: name, "pod-template-hash": "a1" },
      ownerReferences,
    };
    await Promise.all(
      upTo(isGuarded ? PODS_PER_APP : 0).map(() =>
        call("POST", `${core}/pods`, { metadata, spec: template.spec }),
      ),
    );
  }
}

/** @typedef {(namespace: string, name: string, tick: number, isGuarded: boolean) => Promise<void>} Update */

/** @type {Update} */
const newImage = (namespace, name, tick) =>
  call("PATCH", `/apis/apps/v1/namespaces/${namespace}/deployments/${name}`, {
    spec: { template: { spec: podSpec(`example.com/app:${tick}`) } },
  });

/** Unguarded, the server would refuse the new selector, so there it gets the patch that the webhook makes of it.
 * @type {Update} */
const pinnedSelector = (namespace, name, tick, isGuarded) =>
  call("PATCH", `/apis/apps/v1/namespaces/${namespace}/deployments/${name}`, {
    spec: {
      selector: { matchLabels: isGuarded ? { team: "a" } : {} },
      template: { metadata: { labels: { team: "a" } }, spec: podSpec(`example.com/pinned:${tick}`) },
    },
  });

/** @type {Update} */
const serviceSelector = (namespace, name, tick) =>
  call("PATCH", `/api/v1/namespaces/${namespace}/services/${name}`, {
    spec: { selector: { "pod-template-hash": Math.floor(tick / (NAMESPACES * APPS)) % 2 ? null : "a1" } },
  });

/** The median and the 99th percentile, in milliseconds. Updates are sent on time whether or not the last is answered.
 * @type {(update: Update, isGuarded: boolean, rate: number) => Promise<number[]>} */
async function measure(update, isGuarded, rate) {
  const start = performance.now();
  const latencies = [];
  for (const tick of upTo(rate * SECONDS)) {
    await sleep(start + (tick * 1000) / rate - performance.now());
    const namespace = `${isGuarded ? "guarded" : "plain"}-${tick % NAMESPACES}`;
    const sent = performance.now();
    const done = update(namespace, `w${Math.floor(tick / NAMESPACES) % APPS}`, tick, isGuarded);
    latencies.push(done.then(() => performance.now() - sent));
  }
  const sorted = (await Promise.all(latencies)).sort((one, other) => one - other);
  return [0.5, 0.99].map((share) => sorted[Math.floor(sorted.length * share)]);
}

for (const number of upTo(NAMESPACES)) {
  await Promise.all([populate(`guarded-${number}`, true), populate(`plain-${number}`, false)]);
}
const input = execFileSync(guard, ["webhook", "manifests", "--url", `https://${ADDRESS}`]);
execFileSync("kubectl", ["apply", "-f", "-"], { env, input });
const webhook = spawn(guard, ["webhook", "serve", "--listen", ADDRESS], { env, stdio: "ignore" });
try {
  await sleep(5000);
  console.log(
    "| update | a second | median: without, with | 99th percentile: without, with |\n| --- | --- | --- | --- |",
  );
  /** @type {[string, Update, number][]} */
  const rows = [
    ["a new image", newImage, RATE],
    ["a selector that is pinned", pinnedSelector, RATE],
    ["a Service's selector, for which pods are read", serviceSelector, 20],
  ];
  for (const [what, update, rate] of rows) {
    const [without, guarded] = [await measure(update, false, rate), await measure(update, true, rate)];
    const cells = [0, 1].map((at) => `${without[at].toFixed(1)} ms, ${guarded[at].toFixed(1)} ms`);
    console.log(`| ${what} | ${rate} | ${cells.join(" | ")} |`);
  }
  const peak = /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${webhook.pid}/status`, "utf8"))?.[1];
  console.log(`\nPeak resident memory: ${Math.round(Number(peak) / 1024)} MB`);
} finally {
  webhook.kill();
  agent.destroy();
}
