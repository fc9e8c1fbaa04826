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
    // kustomize takes `yes` for a boolean, as YAML 1.1 does, and `0o7` for a number, as YAML 1.2 does.
    stringify(entry, { version: "1.1", compat: "core" }),
  ].join("\n");
}

/** The manifests do not say which namespace the release is in, so that is left for the user to fill in. */
export function helmRecipe({ texts }: Result): string {
  const hasConfig = texts.config.trim() !== "";
  return [
    "# It reads what is running from the cluster that Helm writes to.",
    ...(hasConfig ? ["# Save the config as selector-guard.yaml."] : []),
    `selector-guard ${hasConfig ? "--config selector-guard.yaml " : ""}helm upgrade RELEASE CHART --namespace NAMESPACE\n`,
  ].join("\n");
}
