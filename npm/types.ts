export interface Input {
  /** The manifests about to be applied, or a ResourceList. */
  render: string;
  /** What is running: an earlier render, a `kubectl get` dump or a lock. */
  baseline?: string | undefined;
  /** A `SelectorGuard` resource. It cannot name files or the cluster. */
  config?: string | undefined;
  /** Also report a syntax error in a document that has no selector, such as a ConfigMap. This is slower. */
  parseAll?: boolean | undefined;
}

export interface Outcome {
  /** As on the command line: 0 is fine, 1 an error finding, 2 unusable input. */
  exitCode: 0 | 1 | 2;
  /** The manifests to apply, or `null` after a refusal. */
  output: string | null;
  findings: Finding[];
  /** A row for each workload that is repaired. */
  workloads: WorkloadSummary[];
  graph: Graph;
  /** The config that applied, as the `spec` of a `SelectorGuard`, whichever form it came in. */
  spec: Record<string, unknown> | null;
}

export interface WorkloadSummary {
  kind: string;
  name: string;
  namespace?: string;
  rules: string[];
  /** Whether its pods are replaced because of their labels or affinity terms. `null` if that is not known. */
  restarts: boolean | null;
  /** This and `renderedSelector` are there if the selector is pinned, in the syntax of `kubectl --selector`. */
  runningSelector?: string;
  renderedSelector?: string;
  /** The Services and other objects that were edited so that they go on selecting this workload's pods. */
  consumers: string[];
}

/** A result, as the KRM functions specification has it. */
export interface Finding {
  message: string;
  severity: "info" | "warning" | "error";
  resourceRef?: { apiVersion: string; kind: string; name: string; namespace?: string };
  field?: { path: string; currentValue?: unknown; proposedValue?: unknown };
  /** The path is `render`, `baseline` or `config`, unless the object's annotations name another. */
  file?: { path: string; index?: number };
  tags: {
    rule: string;
    help?: string;
    line?: string;
    column?: string;
    /** Notes, such as `rendered` and `running`. */
    [label: string]: string | undefined;
  };
}

/** Which Services, PodDisruptionBudgets and policies select which workloads. */
export interface Graph {
  workloads: WorkloadNode[];
  consumers: ConsumerNode[];
  /** The objects for which the upgrade can still go wrong: a changed Job, or one whose error was accepted. */
  atRisk: string[];
}

export interface WorkloadNode {
  kind: string;
  name: string;
  namespace?: string;
  running: boolean;
  rendered: boolean;
  /** The API server would refuse it as rendered. */
  refused: boolean;
  /** There is an error about it, so there is no output. */
  blocked: boolean;
  /** There is an output, but the upgrade can still go wrong for this workload. */
  atRisk: boolean;
  edited: boolean;
  /** It is a hook or the like, which is never compared with what is running. */
  exempt: boolean;
}

export interface ConsumerNode {
  kind: string;
  name: string;
  namespace?: string;
  /** Of the selector within the object. */
  path: string;
  edited: boolean;
  /** The baseline has this selector. */
  exists: boolean;
  running: Link[];
  rendered: Link[];
  repaired: Link[];
}

export interface Link {
  /** An index into `Graph.workloads`. */
  workload: number;
  /** The selector misses running pods of a workload that it is meant for, or it selects a workload that it should not. */
  broken: boolean;
}
