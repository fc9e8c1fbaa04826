import { isMap, parseDocument, stringify } from "yaml";
import type { Texts } from "./state";

const FUNCTION = "exec:\n  path: selector-guard\n";

/** The transformer entry that does what the page does now. */
export function kustomizeRecipe({ baseline, config }: Texts): string {
  const hasBaseline = baseline.trim() !== "";
  const spec = { ...specOf(config), ...(hasBaseline && { baseline: ["running.yaml"] }) };
  const entry = {
    apiVersion: "selector-guard.dev/v1alpha1",
    kind: "SelectorGuard",
    metadata: { name: "stable-selectors", annotations: { "config.kubernetes.io/function": FUNCTION } },
    ...(Object.keys(spec).length > 0 && { spec }),
  };
  return [
    "# Save as selector-guard.yaml, and list it last under `transformers:`.",
    ...(hasBaseline ? ["# Save what is running beside it, as running.yaml."] : []),
    "# kustomize build --enable-alpha-plugins --enable-exec .",
    // Kubernetes reads YAML 1.1, where more words than in 1.2 need quotes.
    stringify(entry, { version: "1.1" }),
  ].join("\n");
}

export function helmRecipe({ config }: Texts): string {
  const hasConfig = config.trim() !== "";
  return [
    "# It reads what is running from the cluster that Helm writes to.",
    ...(hasConfig ? ["# Save the config as selector-guard.yaml."] : []),
    `selector-guard ${hasConfig ? "--config selector-guard.yaml " : ""}helm upgrade --install RELEASE CHART\n`,
  ].join("\n");
}

function specOf(config: string): object {
  const document = parseDocument(config);
  const spec = document.get("spec");
  try {
    return document.errors.length === 0 && isMap(spec) ? (spec.toJS(document) as object) : {};
  } catch {
    // A broken alias. The findings say so already.
    return {};
  }
}
