//! The public API. The commands and the WebAssembly build use the same [`Guard`].

mod builder;
mod check;
mod pipeline;

use std::fmt;

use crate::baseline::Snapshot;
use crate::finding::Finding;
use crate::input::{Config, Render, ResourceList, Stream};
use crate::model::Kinds;
use crate::problem::{Problem, Result, WorkloadSummary};
use crate::repair::Strippable;
use crate::yaml::{Revision, Source};

pub use builder::GuardBuilder;
#[cfg(feature = "cluster")]
pub use pipeline::rewritten;
pub use pipeline::{Filtered, refused};

/// Holds a config and baselines, parsed once, and repairs or checks any number of renders against them.
///
/// A render is the manifests that are about to be applied, and a baseline shows what is running. A guard does no I/O,
/// and can be shared between threads.
///
/// ```
/// # let deployment = |labels: &str| format!("{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web}},
/// #   spec: {{selector: {{matchLabels: {labels}}}, template: {{metadata: {{labels: {labels}}}}}}}}}");
/// let guard = selector_guard::Guard::builder().baseline("running.yaml", deployment("{app: web}")).build()?;
///
/// std::thread::scope(|threads| {
///     for labels in ["{app: shop}", "{app: web, team: a}"] {
///         let guard = &guard;
///         threads.spawn(move || assert!(guard.repair(&deployment(labels)).unwrap().output.is_some()));
///     }
/// });
/// # Ok::<(), selector_guard::Error>(())
/// ```
pub struct Guard {
    pub(crate) config: Config,
    pub(crate) kinds: Kinds,
    /// The baselines that came from files: lock files, earlier renders and `kubectl get` dumps.
    pub(crate) files: Vec<Snapshot>,
    /// The baselines from `spec.pins` and from the cluster, which take precedence over any file.
    pub(crate) overrides: Vec<Snapshot>,
    pub(crate) namespace: Option<String>,
    /// The label keys that may be stripped from selectors.
    pub(crate) strippable: Strippable,
    /// Problems from setting up the guard, such as a remote kustomize base that could not be read. They are added to
    /// the findings of each repair.
    pub(crate) doubts: Vec<Problem>,
    /// True if `files` are earlier commits of the render, as under `check --base`. They are then known to be the
    /// right baseline, so it is not an error if none of their workloads is in the render.
    pub(crate) files_are_own_past: bool,
    /// True if kustomize is the caller and the config sets `proveRun`. The output then gets an extra ConfigMap.
    pub(crate) proves_its_run: bool,
}

/// The result of repairing a render.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The manifests to apply, or `None` if any finding is an error. A ResourceList is returned even after an error,
    /// with its items unchanged and the findings under `results`.
    pub output: Option<String>,
    /// What was repaired, and what the user should look at.
    pub findings: Vec<Finding>,
}

/// The result of checking whether the API server would accept a render without any repair.
#[derive(Debug)]
#[non_exhaustive]
pub struct Checked {
    /// The findings. If any is an error, the render would be rejected or is not safe to apply.
    pub findings: Vec<Finding>,
    /// How many of the render's workloads were also in a baseline, and so could be compared.
    pub compared: usize,
    pub(crate) is_refused: bool,
    pub(crate) workloads: Vec<WorkloadSummary>,
}

impl Guard {
    /// Returns a builder that starts with no baseline and no config.
    ///
    /// ```
    /// let guard = selector_guard::Guard::builder().build()?;
    /// assert_eq!(guard.repair("")?.findings[0].rule(), "no-baseline");
    /// # Ok::<(), selector_guard::Error>(())
    /// ```
    pub fn builder() -> GuardBuilder {
        GuardBuilder::default()
    }

    /// Repairs `render`, which is a stream of manifests or a ResourceList, so that its workloads keep their running
    /// selectors. The guard's own config applies, and a ResourceList's `functionConfig` is ignored.
    ///
    /// ```
    /// # let deployment = |labels: &str| format!("{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web}},
    /// #   spec: {{selector: {{matchLabels: {labels}}}, template: {{metadata: {{labels: {labels}}}}}}}}}");
    /// let guard = selector_guard::Guard::builder().baseline("running.yaml", deployment("{app: web}")).build()?;
    /// let outcome = guard.repair(&deployment("{app: web, team: shop}"))?;
    ///
    /// let pinned = &outcome.findings[0];
    /// assert_eq!((pinned.object().unwrap().name, pinned.path().as_deref()), ("web", Some("spec.selector")));
    /// assert_eq!(pinned.current_value().unwrap()["matchLabels"]["team"], "shop");
    /// assert_eq!(pinned.proposed_value(), Some(serde_json::json!({"matchLabels": {"app": "web"}})));
    /// assert!(pinned.help().unwrap().contains("migrate"));
    /// assert_eq!(serde_json::json!(pinned)["tags"]["rule"], "selector-pinned");
    /// # Ok::<(), selector_guard::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Fails if the render cannot be read, if two baselines disagree, or if it is ambiguous which object in the
    /// baseline a rendered object corresponds to.
    pub fn repair(&self, render: &str) -> Result<Outcome> {
        let stream = Stream::read(Source::from_text("render", render)?, &self.kinds)?;
        self.repair_stream(stream)
    }

    /// Checks whether the API server would accept `render` without any repair. Each baseline stands for a release
    /// that some cluster may be running, so the render is tested against each baseline in turn.
    ///
    /// ```
    /// # let deployment = |labels: &str| format!("{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web}},
    /// #   spec: {{selector: {{matchLabels: {labels}}}, template: {{metadata: {{labels: {labels}}}}}}}}}");
    /// let guard = selector_guard::Guard::builder()
    ///     .baseline("v1.yaml", deployment("{app: web}"))
    ///     .baseline("v2.yaml", deployment("{app: shop}"))
    ///     .build()?;
    /// let checked = guard.check(&deployment("{app: shop}"))?;
    ///
    /// assert_eq!((checked.compared, checked.findings.len()), (1, 1));
    /// assert_eq!(checked.findings[0].rule(), "selector-changed");
    /// # Ok::<(), selector_guard::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Fails if the render cannot be read or is empty, or if it is ambiguous which object in a baseline a rendered
    /// object corresponds to.
    pub fn check(&self, render: &str) -> Result<Checked> {
        let streams = [Stream::read(Source::from_text("render", render)?, &self.kinds)?];
        Ok(self.checked(
            self.plan_check(&Render::of(&streams, &self.kinds, self.config.host())?.unless_empty()?)?,
        ))
    }

    pub(crate) fn repair_stream(&self, stream: Stream) -> Result<Outcome> {
        let streams = [stream];
        let render = Render::of(&streams, &self.kinds, self.config.host())?;
        let Filtered { output, findings, .. } = self.filter(&render, self.plan(&render)?)?;
        Ok(Outcome { output: output.as_ref().map(Revision::text), findings })
    }
}

impl fmt::Debug for Guard {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let baselines: Vec<_> =
            self.files.iter().chain(&self.overrides).map(|snapshot| &snapshot.name).collect();
        out.debug_struct("Guard")
            .field("baselines", &baselines)
            .field("namespace", &self.namespace)
            .finish_non_exhaustive()
    }
}

/// Repairs `render`, which is a stream of manifests or a ResourceList, in one call. Use a [`Guard`] for several
/// baselines, for many renders, or to check without repairing.
///
/// `baseline` shows what is running: an earlier render, a `kubectl get` dump or a lock file. `config` is the YAML of
/// a `SelectorGuard` resource. It cannot refer to files or to the cluster, because this function does no I/O.
///
/// ```
/// let deployment = |labels: &str| format!("
/// apiVersion: apps/v1
/// kind: Deployment
/// metadata: {{name: web}}
/// spec:
///   selector: {{matchLabels: {labels}}}
///   template: {{metadata: {{labels: {labels}}}}}
/// ");
/// let running = deployment("{app: web}");
/// let outcome = selector_guard::repair(&deployment("{app: web, team: shop}"), Some(&running), None)?;
///
/// let output = outcome.output.unwrap();
/// assert!(output.contains("selector: {matchLabels: {app: web}}"));
/// assert!(output.contains("labels: {app: web, team: shop}"));
/// assert_eq!(outcome.findings[0].rule(), "selector-pinned");
/// # Ok::<(), selector_guard::Error>(())
/// ```
///
/// # Errors
///
/// Fails if an input cannot be read, or if it is ambiguous which object in the baseline a rendered object corresponds
/// to.
pub fn repair(render: &str, baseline: Option<&str>, config: Option<&str>) -> Result<Outcome> {
    let (guard, stream) = for_one_render(render, baseline, config)?;
    guard.repair_stream(stream)
}

/// Builds the guard that [`repair`] uses, and parses the render. If `config` is `None` and the render is a
/// ResourceList, its `functionConfig` is used.
pub fn for_one_render(render: &str, baseline: Option<&str>, config: Option<&str>) -> Result<(Guard, Stream)> {
    let given = config.map(Config::from_text).transpose()?;
    let kinds = given.as_ref().unwrap_or(&Config::default()).kinds();
    let stream = Stream::read(Source::from_text("render", render)?, &kinds)?;
    let embedded = ResourceList::in_stream(&stream).map(|list| list.config()).transpose()?.flatten();
    let mut builder = Guard::builder();
    if let Some(text) = baseline {
        builder = builder.baseline("baseline", text);
    }
    Ok((builder.build_with(given.or(embedded).unwrap_or_default())?, stream))
}
