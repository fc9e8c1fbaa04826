import type { Texts } from "./state";

export interface Preset {
  title: string;
  story: string;
  texts: Texts;
}

const files = import.meta.glob<string>(
  [
    "../../examples/*/{README.md,running.yaml,rendered.yaml}",
    "../../examples/jobset/overlay/selector-guard.yaml",
  ],
  { query: "?raw", import: "default", eager: true },
);

function load(folder: string): Preset {
  const file = (name: string): string => files[`../../examples/${folder}/${name}`] ?? "";
  const [heading = "", story = ""] = file("README.md").split(/\r?\n\r?\n/);
  return {
    title: heading.replace("# ", ""),
    story,
    texts: {
      baseline: file("running.yaml"),
      render: file("rendered.yaml"),
      config: file("overlay/selector-guard.yaml"),
    },
  };
}

/** From the simplest to the oddest. */
export const PRESETS = ["pytorch-operator", "jobset", "nvidia-device-plugin", "open-data-hub", "kaap"].map(
  load,
);
