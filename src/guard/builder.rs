//! Builds a [`Guard`] from the text of a config and of baselines.

use super::Guard;
use crate::baseline::Snapshot;
use crate::input::{Config, Stream};
use crate::problem::{Error, Result};
use crate::repair::Strippable;
use crate::yaml::Source;

/// Collects the inputs of a [`Guard`]. Nothing is parsed until [`build`](Self::build) is called.
///
/// ```
/// let lock = "
/// apiVersion: selector-guard.dev/v1alpha1
/// kind: SelectorLock
/// workloads: [{kind: Deployment, name: web, selector: {matchLabels: {app: web}}}]
/// ";
/// let guard = selector_guard::Guard::builder()
///     .baseline("selectors.lock.yaml", lock)
///     .namespace("shop")
///     .config("spec: {rules: {volatile-selector: error}}")
///     .build();
/// assert!(guard.is_ok());
///
/// let mistake = selector_guard::Guard::builder().config("spec: {pin: []}").build().unwrap_err();
/// assert_eq!(mistake.to_string(), "config:1: spec.pin: unknown field `pin`; did you mean `pins`?");
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct GuardBuilder {
    /// The name and the text of each baseline.
    baselines: Vec<(String, String)>,
    config: Option<String>,
    namespace: Option<String>,
}

impl GuardBuilder {
    /// Adds a baseline, which shows what is running: an earlier render, a `kubectl get` dump or a lock file. Findings
    /// and errors refer to the baseline by `name`.
    pub fn baseline(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.baselines.push((name.into(), text.into()));
        self
    }

    /// Sets the config, given as the YAML of a `SelectorGuard` resource. The config cannot refer to files or to the
    /// cluster, because a guard does no I/O.
    pub fn config(self, text: impl Into<String>) -> Self {
        Self { config: Some(text.into()), ..self }
    }

    /// Sets the namespace to assume for objects that have none. This overrides the config's `spec.namespace`.
    pub fn namespace(self, namespace: impl Into<String>) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    /// Parses the config and the baselines, and returns the guard.
    ///
    /// # Errors
    ///
    /// Fails if the config or a baseline is invalid, or if the config refers to files or to the cluster.
    pub fn build(self) -> Result<Guard> {
        let config = self.config.as_deref().map(Config::from_text).transpose()?;
        self.build_with(config.unwrap_or_default())
    }

    pub(super) fn build_with(self, config: Config) -> Result<Guard> {
        let spec = &config.spec;
        if spec.live || !spec.baseline.is_empty() || spec.strip.common_labels == Some(true) {
            let error = Error::new(
                "`spec.live`, `spec.baseline` and `strip.commonLabels` need to read a cluster or files, which the library and the playground cannot do",
            );
            return Err(
                error.with_help("pass the text of the baseline directly, or use `spec.pins` or `strip.keys`")
            );
        }
        let mut guard = Guard::of_config(config)?;
        guard.namespace = self.namespace.or(guard.namespace);
        for (name, text) in self.baselines {
            let stream = Stream::read(Source::from_text(&name, text)?, &guard.kinds)?;
            guard.files.push(Snapshot::of_files(&name, &[stream], &guard.kinds)?);
        }
        Ok(guard)
    }
}

impl Guard {
    /// Creates a guard from the parts of the config that need no I/O. The caller adds the baseline files, the
    /// cluster's objects and the labels that a kustomization injects.
    pub(crate) fn of_config(config: Config) -> Result<Self> {
        let kinds = config.kinds();
        Ok(Self {
            files: Vec::new(),
            overrides: Snapshot::of_pins(&config, &kinds)?.into_iter().collect(),
            namespace: config.spec.namespace.clone(),
            strippable: Strippable::new(&config.spec.strip),
            doubts: Vec::new(),
            files_are_own_past: false,
            proves_its_run: false,
            kinds,
            config,
        })
    }
}
