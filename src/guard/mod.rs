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

/// What is running and how to treat it, read once and ready for any number of renders.
///
/// It does no I/O, and can be shared between threads.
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
    /// Locks, earlier renders and dumps.
    pub(crate) files: Vec<Snapshot>,
    /// The pins and the cluster, which outrank any file.
    pub(crate) overrides: Vec<Snapshot>,
    pub(crate) namespace: Option<String>,
    pub(crate) strippable: Strippable,
    /// What could not be read while these were gathered, such as a remote base.
    pub(crate) doubts: Vec<Problem>,
    /// The files are earlier versions of the render, so they are the right baseline even if every workload was renamed.
    pub(crate) files_are_own_past: bool,
    /// kustomize is the caller, and its entry has `proveRun`.
    pub(crate) proves_its_run: bool,
}

/// What came of a render.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The manifests to apply. `None` if a finding is an error, except that a ResourceList comes
    /// back with its items unchanged.
    pub output: Option<String>,
    /// What was repaired, and what should be looked at.
    pub findings: Vec<Finding>,
}

/// What the API server would say to a render as it stands.
#[derive(Debug)]
#[non_exhaustive]
pub struct Checked {
    /// An error among them means that the render would be refused, or is not safe to apply.
    pub findings: Vec<Finding>,
    /// How many workloads had a counterpart in a baseline.
    pub compared: usize,
    pub(crate) is_refused: bool,
    pub(crate) workloads: Vec<WorkloadSummary>,
}

impl Guard {
    /// Begins a guard with no baseline and no config.
    ///
    /// ```
    /// let guard = selector_guard::Guard::builder().build()?;
    /// assert_eq!(guard.repair("")?.findings[0].rule(), "no-baseline");
    /// # Ok::<(), selector_guard::Error>(())
    /// ```
    pub fn builder() -> GuardBuilder {
        GuardBuilder::default()
    }

    /// Plan `render`, a stream of manifests or a ResourceList. The guard's own config applies, and not
    /// a ResourceList's `functionConfig`.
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
    /// If the render cannot be read, two baselines disagree, or an object's counterpart is ambiguous.
    pub fn repair(&self, render: &str) -> Result<Outcome> {
        let stream = Stream::read(Source::from_text("render", render)?, &self.kinds)?;
        self.repair_stream(stream)
    }

    /// Says whether `render` would be accepted as it is. Each baseline stands for a release that some
    /// cluster may be running, so the render is tested against each in turn.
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
    /// If the render cannot be read or is empty, or an object's counterpart is ambiguous.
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

/// Plan `render`, a stream of manifests or a ResourceList, in one call. A [`Guard`] does more.
///
/// `baseline` is what is running: an earlier render, a `kubectl get` dump or a lock. `config` is a
/// `SelectorGuard` resource; it cannot name files or the cluster, since this does no I/O.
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
/// If an input cannot be read, or an object's counterpart in the baseline is ambiguous.
pub fn repair(render: &str, baseline: Option<&str>, config: Option<&str>) -> Result<Outcome> {
    let (guard, stream) = for_one_render(render, baseline, config)?;
    guard.repair_stream(stream)
}

/// The guard behind [`repair`], and the render. Without `config`, a ResourceList's own applies.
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
