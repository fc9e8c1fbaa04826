import { stringify } from "yaml";
import type { Result } from "./worker";

const FUNCTION = "exec:\n  path: selector-guard\n";

/** The transformer entry that does what the page does now. */
export function kustomizeRecipe({ texts, spec: given }: Result): string {
  const hasBaseline = texts.baseline.trim() !== "";
  // An entry that names no key and no baseline would strip `commonLabels`, which the page does not.
  const strip = { ...(given?.strip as object | undefined), commonLabels: false };
  const spec = { ...given, strip, ...(hasBaseline && { baseline: ["running.yaml"] }) };
  const entry = {
    apiVersion: "selector-guard.dev/v1alpha1",
    kind: "SelectorGuard",
    metadata: { name: "stable-selectors", annotations: { "config.kubernetes.io/function": FUNCTION } },
    spec,
  };
  return [
    "# Save as selector-guard.yaml, and list it last under `transformers:`.",
    ...(hasBaseline ? ["# Save what is running beside it, as running.yaml."] : []),
    "# kustomize build --enable-alpha-plugins --enable-exec .",
    // Kubernetes reads YAML 1.1, where more words than in 1.2 need quotes.
    stringify(entry, { version: "1.1" }),
  ].join("\n");
}

export function helmRecipe({ texts, spec, graph }: Result): string {
  const named = new Set(graph.workloads.flatMap(({ rendered, namespace }) => (rendered && namespace) || []));
  const only = named.size === 1 ? [...named][0] : spec?.namespace;
  // It is pasted into a shell, so only what can be a namespace's name is let in.
  const namespace = typeof only === "string" && /^[a-z0-9][-a-z0-9]*$/.test(only) ? only : "NAMESPACE";
  const hasConfig = texts.config.trim() !== "";
  return [
    "# It reads what is running from the cluster that Helm writes to.",
    ...(hasConfig ? ["# Save the config as selector-guard.yaml."] : []),
    `selector-guard ${hasConfig ? "--config selector-guard.yaml " : ""}helm upgrade RELEASE CHART --namespace ${namespace}\n`,
  ].join("\n");
}
