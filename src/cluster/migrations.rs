//! Finds the migrations that have begun and are not finished. Each workload of one has a Secret with its journal.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Cluster, Want, Which};
use crate::input::Render;
use crate::model::{Kind, Object};
use crate::problem::{Problem, Rule};
use crate::yaml::Path;

/// On a journal's Secret. As a label it tells which migration that belongs to, and as an annotation which workload.
pub const JOURNAL_KEY: &str = "selector-guard.dev/migration";

impl Cluster {
    /// The Secrets' metadata. With no namespace, in all. An account that may not list Secrets finds none.
    fn journals(&self, namespaces: &[Option<&str>]) -> Vec<Object> {
        let secret = Arc::new(Kind::new("", "Secret"));
        let want = |namespace: &Option<&str>| {
            let want = Want::new(&secret, Which::only_in(*namespace));
            Want { only_metadata: true, parameters: want.parameters.clone().labels(JOURNAL_KEY), ..want }
        };
        self.read(&namespaces.iter().map(want).collect::<Vec<_>>()).objects
    }

    /// For an upgrade: a problem for each of the render's workloads that is being migrated.
    pub fn unfinished_migrations_of(&self, render: &Render) -> Vec<Problem> {
        let workloads: Vec<_> = render.objects.iter().filter(|object| object.is_migratable()).collect();
        let namespaces: BTreeSet<_> =
            workloads.iter().map(|workload| Some(self.namespace_of(workload))).collect();
        let problem = |journal: &Object| {
            let is_its = |workload: &&&Object| {
                journal.id.namespace.as_deref() == Some(self.namespace_of(workload))
                    && journal.annotation(JOURNAL_KEY)
                        == Some(&format!("{}/{}", workload.id.kind, workload.id.name))
            };
            Some(unfinished(workloads.iter().find(is_its)?, "its migration is not finished", journal))
        };
        self.journals(&Vec::from_iter(namespaces)).iter().filter_map(problem).collect()
    }

    /// For an audit, which also tells of one whose workload is deleted at the moment.
    pub fn unfinished_migrations_in(&self, namespace: Option<&str>) -> Vec<Problem> {
        let problem = |journal: &Object| {
            let what = format!(
                "the migration of {} is not finished",
                journal.annotation(JOURNAL_KEY).unwrap_or_default()
            );
            let mut problem = unfinished(journal, &what, journal);
            problem.risk.is_certain = false;
            problem
        };
        self.journals(&[namespace]).iter().map(problem).collect()
    }
}

fn unfinished(subject: &Object, what: &str, journal: &Object) -> Problem {
    let citation = journal.origin.citation();
    let mut words = vec!["selector-guard", "migrate", "--pinned"];
    words.extend(journal.id.namespace.iter().flat_map(|namespace| ["--namespace", namespace]));
    words.extend(citation.cluster_options());
    Problem::about(Rule::MigrationUnfinished, subject, &Path::dotted("metadata.name"), what)
        .note("command", shlex::try_join(words).unwrap_or_default())
        .with_help(
            "if no run is still at work on it, finish it with that command, or with the one that began it",
        )
}
