//! The options and the config taken together, and the baselines that they name.

use std::path::Path;

use super::arguments::Options;
use super::delivery::Response;
use crate::baseline::Snapshot;
use crate::finding::{Error, Result};
use crate::guard::Guard;
use crate::input::{Config, Render, kustomization};
use crate::model::Kinds;
use crate::system::{System, files};

pub struct Settings<'a> {
    pub system: &'a dyn System,
    pub options: &'a Options,
    pub config: Config,
    pub kinds: Kinds,
    /// kustomize or another orchestrator is the caller, rather than a command line.
    is_function_entry: bool,
}

impl<'a> Settings<'a> {
    pub fn read(system: &'a dyn System, options: &'a Options) -> Result<Self> {
        let mut config = Config::default();
        if let Some(path) = &options.config {
            let source = files::read(system, path)?;
            if source.is_empty() {
                let error = Error::new(format!(
                    "the config {} is empty, as if the command that wrote it had failed",
                    source.name
                ));
                return Err(
                    error.with_help("for the defaults, leave `--config` out or put a comment in the file")
                );
            }
            config = Config::from_source(source)?;
            let folder =
                Path::new(path).parent().filter(|_| !options.is_legacy_plugin).unwrap_or(Path::new(""));
            config
                .spec
                .baseline
                .iter_mut()
                .for_each(|file| *file = folder.join(&file).to_string_lossy().into());
        }
        config.spec.accept.extend(options.accept.iter().cloned());
        Ok(Self {
            system,
            options,
            kinds: config.kinds(),
            config,
            is_function_entry: options.is_legacy_plugin,
        })
    }

    /// `--config` outranks the `functionConfig`.
    pub fn become_function_entry(&mut self, embedded: impl FnOnce() -> Result<Option<Config>>) -> Result<()> {
        self.is_function_entry = true;
        if self.options.config.is_none() {
            self.config = embedded()?.unwrap_or_default();
            self.config.spec.accept.extend(self.options.accept.iter().cloned());
            self.kinds = self.config.kinds();
        }
        Ok(())
    }

    pub fn namespace(&self) -> Option<&str> {
        self.options.namespace.as_deref().or(self.config.spec.namespace.as_deref())
    }

    /// The guard that the options and the config describe, with its files and the cluster read.
    /// `output`, a file that the command is about to write, is no baseline.
    pub fn guard(&self, render: &Render, output: Option<&str>, response: &mut Response) -> Result<Guard> {
        let mut guard = Guard::of_config(self.config.clone())?;
        guard.namespace = self.namespace().map(String::from);
        for path in self.config.spec.baseline.iter().chain(&self.options.baseline) {
            guard.files.extend(files::baseline(self.system, path, output, &self.kinds)?);
        }
        if self.options.live || self.config.spec.live {
            let (snapshot, namespace) = self.read_cluster(render)?;
            response.cluster = Some(snapshot.name.clone());
            guard.overrides.push(snapshot);
            guard.namespace = Some(namespace);
        } else if self.options.context.is_some() || self.options.kubeconfig.is_some() {
            return Err(Error::new("`--context` and `--kubeconfig` do nothing without `--live`")
                .with_help("add `--live` to read the cluster"));
        }
        guard.strippable.add_globs(&self.options.strip);
        self.add_injected_keys(&mut guard)?;
        Ok(guard)
    }

    fn add_injected_keys(&self, guard: &mut Guard) -> Result<()> {
        let has_nothing_else =
            guard.strippable.is_empty() && guard.files.is_empty() && guard.overrides.is_empty();
        let asked = self.config.spec.strip.common_labels;
        if !asked.unwrap_or(self.is_function_entry && has_nothing_else) {
            return Ok(());
        }
        match kustomization::injected_keys(&self.system, &self.kinds)? {
            Some((injected, doubts)) => {
                guard.strippable.injected = injected;
                guard.doubts.extend(doubts);
                Ok(())
            }
            None if asked.is_none() => Ok(()),
            None => {
                Err(Error::new("`strip.commonLabels` is set, but the working directory has no kustomization")
                    .with_help("a container function sees no files: name the keys in `strip.keys`"))
            }
        }
    }

    /// Helm tells a post-renderer neither its context nor its namespace, so for its renders neither is guessed.
    #[cfg(feature = "cluster")]
    pub fn connect(&self, is_from_helm: bool) -> Result<crate::cluster::Cluster> {
        use crate::cluster::{Cluster, Target};

        if let Some(target) = &self.options.helm_target {
            return Cluster::connect(target);
        }
        let target = Target {
            kubeconfig: self.options.kubeconfig.clone(),
            context: self.options.context.clone(),
            namespace: self.namespace().map(String::from),
            ..Target::default()
        };
        if is_from_helm {
            target.require_explicit()?;
        }
        Cluster::connect(&target)
    }

    /// What `check --live` says of a render, with no other baseline.
    #[cfg(feature = "cluster")]
    pub fn check_against(
        &self,
        cluster: &crate::cluster::Cluster,
        render: &Render,
    ) -> Result<Vec<crate::finding::Finding>> {
        let mut guard = Guard::of_config(self.config.clone())?;
        (guard.overrides, guard.namespace) =
            (vec![cluster.snapshot(render)?], Some(cluster.namespace.clone()));
        Ok(guard.check_render(render)?.findings)
    }

    #[cfg(feature = "cluster")]
    fn read_cluster(&self, render: &Render) -> Result<(Snapshot, String)> {
        let cluster = self.connect(
            crate::helm::post_render::is_helms_render(render)
                || crate::helm::process::is_helm_plugin(self.system),
        )?;
        Ok((cluster.snapshot(render)?, cluster.namespace))
    }

    #[cfg(not(feature = "cluster"))]
    fn read_cluster(&self, _: &Render) -> Result<(Snapshot, String)> {
        Err(needs_cluster("--live"))
    }
}

#[cfg(not(feature = "cluster"))]
pub fn needs_cluster(what: &str) -> Error {
    Error::new(format!("`{what}` needs a cluster, which this build of selector-guard cannot reach"))
        .with_help("use the native binary, or pass the output of `kubectl get -o yaml` as `--baseline`")
}
