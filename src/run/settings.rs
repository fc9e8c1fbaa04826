//! Combines the command-line options with the config file, and reads the baselines that they name.

use std::path::Path;

use super::Options;
use super::delivery::Response;
use super::live;

use crate::baseline::DataHolder;
use crate::guard::Guard;
use crate::input::{Config, Render, kustomization};
use crate::model::{Host, Kinds};
use crate::problem::{Error, Result};
use crate::repair::Plan;
use crate::system::helm_process::is_helm_plugin;
use crate::system::{System, files};

/// The options and the config of one run, and what follows from them.
pub struct Settings<'a> {
    pub system: &'a dyn System,
    pub options: &'a Options,
    pub config: Config,
    pub kinds: Kinds,
    pub host: Host,
    /// Whether the guard runs as a KRM function or a plugin of kustomize or a similar tool, rather than from a
    /// shell.
    is_function_entry: bool,
    /// The folder of the kustomization in which `strip.commonLabels` looks for injected label keys.
    kustomization: String,
}

impl<'a> Settings<'a> {
    /// Reads the file that `--config` names, if any, and combines it with the options.
    pub fn read(system: &'a dyn System, options: &'a Options) -> Result<Self> {
        let mut config = Config::default();
        if let Some(path) = &options.config {
            let source = files::read(system, path)?;
            if source.is_empty() {
                let error = Error::new(format!(
                    "the config {} is empty, as if the command that wrote it had failed",
                    source.name
                ));
                return Err(error.with_help(
                    "to use the default settings, leave `--config` out or put a comment in the file",
                ));
            }
            config = Config::from_source(source)?;
            // Baseline paths are relative to the config file. A legacy plugin's config is a temporary copy, so its
            // paths are relative to the working directory instead.
            let folder = match Path::new(path).parent() {
                Some(parent) if !options.is_legacy_plugin => parent,
                _ => Path::new(""),
            };
            resolve_baselines(&mut config, folder);
        }
        config.spec.accept.extend(options.accept.iter().cloned());
        Ok(Self {
            system,
            options,
            kinds: config.kinds(),
            host: config.host(),
            config,
            is_function_entry: options.is_legacy_plugin,
            kustomization: ".".to_owned(),
        })
    }

    /// Returns the settings that the guard would have if kustomize ran it in `folder`, with `config` as the
    /// SelectorGuard resource under `transformers:`.
    #[cfg(feature = "cluster")]
    pub fn of_entry(system: &'a dyn System, options: &'a Options, mut config: Config, folder: &Path) -> Self {
        resolve_baselines(&mut config, folder);
        let (kinds, host, kustomization) = (config.kinds(), config.host(), folder.to_string_lossy().into());
        Self { system, options, config, kinds, host, is_function_entry: true, kustomization }
    }

    /// Switches to running as a KRM function. `embedded` reads the ResourceList's `functionConfig`, which becomes
    /// the config unless `--config` was given.
    pub fn become_function_entry(&mut self, embedded: impl FnOnce() -> Result<Option<Config>>) -> Result<()> {
        self.is_function_entry = true;
        if self.options.config.is_none() {
            self.config = embedded()?.unwrap_or_default();
            self.config.spec.accept.extend(self.options.accept.iter().cloned());
            self.kinds = self.config.kinds();
            self.host = self.config.host();
        }
        Ok(())
    }

    /// The namespace that the user gave, with `--namespace` or else in the config.
    pub fn namespace(&self) -> Option<&str> {
        self.options.namespace.as_deref().or(self.config.spec.namespace.as_deref())
    }

    /// Connects to the cluster if `--live` or `spec.live` asks for it as a baseline. Otherwise returns `None`.
    pub fn live_cluster(&self, render: &Render) -> Result<Option<live::Cluster>> {
        if self.options.live || self.config.spec.live {
            return self.connect(render.is_from_helm() || is_helm_plugin(self.system)).map(Some);
        }
        if self.options.context.is_some() || self.options.kubeconfig.is_some() {
            let error = Error::new("`--context` and `--kubeconfig` do nothing without `--live`");
            return Err(error.with_help("add `--live` to read the cluster"));
        }
        Ok(None)
    }

    /// Builds the [`Guard`] that the options and the config describe, reading its baselines from files and from the
    /// cluster. `output` is a file that the command is about to write. It is not read as a baseline, even if it is
    /// in a baseline folder.
    pub fn guard(
        &self,
        render: &Render,
        cluster: Option<&live::Cluster>,
        output: Option<&str>,
        response: &mut Response,
    ) -> Result<Guard> {
        let mut guard = Guard::of_config(self.config.clone())?;
        guard.namespace = self.namespace().map(String::from);
        for path in self.config.spec.baseline.iter().chain(&self.options.baseline) {
            guard.files.extend(files::baseline(self.system, path, output, &self.kinds)?);
        }
        if let Some(cluster) = cluster {
            let snapshot = cluster.snapshot(render)?;
            response.cluster = Some(snapshot.name.clone());
            guard.overrides.push(snapshot);
            guard.namespace = Some(cluster.namespace.clone());
        }
        guard.proves_its_run = self.is_function_entry && self.config.spec.prove_run;
        guard.strippable.add_globs(&self.options.strip);
        self.add_injected_keys(&mut guard)?;
        Ok(guard)
    }

    /// Lets the guard strip the label keys that the kustomization injects into selectors, as with `commonLabels`.
    /// This happens if `strip.commonLabels` is true, and by default for a function that has no baseline and no keys
    /// to strip.
    fn add_injected_keys(&self, guard: &mut Guard) -> Result<()> {
        let has_nothing_else =
            guard.strippable.is_empty() && guard.files.is_empty() && guard.overrides.is_empty();
        let asked = self.config.spec.strip.common_labels;
        if !asked.unwrap_or(self.is_function_entry && has_nothing_else) {
            return Ok(());
        }
        match kustomization::injected_keys(&self.system, &self.kustomization, &self.kinds)? {
            Some((injected, doubts)) => {
                guard.strippable.injected = injected;
                guard.doubts.extend(doubts);
                Ok(())
            }
            None if asked.is_none() => Ok(()),
            None => {
                Err(Error::new("`strip.commonLabels` is set, but the working directory has no kustomization")
                    .with_help("a function that runs in a container cannot read the kustomization; list the label keys in `strip.keys` instead"))
            }
        }
    }

    pub fn connect(&self, is_from_helm: bool) -> Result<live::Cluster> {
        live::connect(self.options, self.namespace(), is_from_helm)
    }

    /// If there is a cluster, adds the problems that it reveals to the plan. See [`live::review`].
    pub fn review(&self, cluster: Option<&live::Cluster>, render: &Render, plan: &mut Plan) {
        if let Some(cluster) = cluster {
            live::review(cluster, self.options, self.namespace(), render, plan);
        }
    }

    /// Checks a render against the cluster as `check --live` does, but without baseline files and without a dry run.
    /// `deleted` lists the objects that hold data, such as PVCs, which applying the render is known to delete.
    pub fn check_against(
        &self,
        cluster: &live::Cluster,
        render: &Render,
        deleted: Vec<DataHolder>,
    ) -> Result<Plan> {
        let (mut guard, mut snapshot) = (Guard::of_config(self.config.clone())?, cluster.snapshot(render)?);
        snapshot.data_holders.extend(deleted);
        (guard.overrides, guard.namespace) = (vec![snapshot], Some(cluster.namespace.clone()));
        guard.plan_check(render)
    }
}

/// Rewrites the paths in `spec.baseline`, which are relative to `folder`, so that they can be opened from the working
/// directory.
fn resolve_baselines(config: &mut Config, folder: &Path) {
    for file in &mut config.spec.baseline {
        *file = folder.join(&file).to_string_lossy().into();
    }
}
