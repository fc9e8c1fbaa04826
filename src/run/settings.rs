//! The options and the config taken together, and the baselines that they name.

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

pub struct Settings<'a> {
    pub system: &'a dyn System,
    pub options: &'a Options,
    pub config: Config,
    pub kinds: Kinds,
    pub host: Host,
    /// kustomize or another orchestrator is the caller, rather than a command line.
    is_function_entry: bool,
    /// The folder whose kustomization `strip.commonLabels` reads.
    kustomization: String,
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
            host: config.host(),
            config,
            is_function_entry: options.is_legacy_plugin,
            kustomization: ".".to_owned(),
        })
    }

    /// The settings that the guard's entry would have if kustomize ran it in this folder.
    #[cfg(feature = "cluster")]
    pub fn of_entry(system: &'a dyn System, options: &'a Options, mut config: Config, folder: &Path) -> Self {
        for file in &mut config.spec.baseline {
            *file = folder.join(&file).to_string_lossy().into();
        }
        let (kinds, host, kustomization) = (config.kinds(), config.host(), folder.to_string_lossy().into());
        Self { system, options, config, kinds, host, is_function_entry: true, kustomization }
    }

    /// `--config` outranks the `functionConfig`.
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

    pub fn namespace(&self) -> Option<&str> {
        self.options.namespace.as_deref().or(self.config.spec.namespace.as_deref())
    }

    /// The cluster, if the options or the config ask for it as a baseline.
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

    /// The guard that the options and the config describe, with its files and the cluster read.
    /// `output`, a file that the command is about to write, is no baseline.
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
                    .with_help("a container function sees no files: name the keys in `strip.keys`"))
            }
        }
    }

    pub fn connect(&self, is_from_helm: bool) -> Result<live::Cluster> {
        live::connect(self.options, self.namespace(), is_from_helm)
    }

    pub fn review(&self, cluster: Option<&live::Cluster>, render: &Render, plan: &mut Plan) {
        if let Some(cluster) = cluster {
            live::review(cluster, self.options, self.namespace(), render, plan);
        }
    }

    /// The plan of `check --live` for a render, with no other baseline and no dry run. `deleted` has the
    /// objects with data that applying it is known to delete.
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
