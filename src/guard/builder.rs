//! Puts a [`Guard`] together from texts.

use super::Guard;
use crate::baseline::Snapshot;
use crate::input::{Config, Stream};
use crate::problem::{Error, Result};
use crate::repair::Strippable;
use crate::yaml::Source;

/// The inputs of a [`Guard`]. Nothing is read until [`build`](Self::build).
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
    /// Each with its name.
    baselines: Vec<(String, String)>,
    config: Option<String>,
    namespace: Option<String>,
}

impl GuardBuilder {
    /// Adds what is running: an earlier render, a `kubectl get` dump or a lock. Findings and errors
    /// refer to it by `name`.
    pub fn baseline(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.baselines.push((name.into(), text.into()));
        self
    }

    /// Sets a `SelectorGuard` resource. It cannot name files or the cluster, since a guard does no I/O.
    pub fn config(self, text: impl Into<String>) -> Self {
        Self { config: Some(text.into()), ..self }
    }

    /// Sets the namespace of objects that name none. This outranks the config's.
    pub fn namespace(self, namespace: impl Into<String>) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    /// Reads the config and the baselines.
    ///
    /// # Errors
    ///
    /// If one of them cannot be read.
    pub fn build(self) -> Result<Guard> {
        let config = self.config.as_deref().map(Config::from_text).transpose()?;
        self.build_with(config.unwrap_or_default())
    }

    pub(super) fn build_with(self, config: Config) -> Result<Guard> {
        let spec = &config.spec;
        if spec.live || !spec.baseline.is_empty() || spec.strip.common_labels == Some(true) {
            let error = Error::new(
                "`spec.live`, `spec.baseline` and `strip.commonLabels` need a cluster or files, and there are none here",
            );
            return Err(error.with_help("pass the baseline itself, or use `spec.pins` or `strip.keys`"));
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
    /// With all of the config that takes no I/O. The caller adds files, the cluster and injected keys.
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
