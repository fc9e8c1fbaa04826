//! Finds migrations that were started and are not finished. While a workload is being migrated, a Secret in its
//! namespace holds the migration's journal.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Cluster, Want, Which};
use crate::input::Render;
use crate::model::{Kind, Object};
use crate::problem::{Problem, Rule};
use crate::yaml::Path;

/// The key of a label and of an annotation on a journal's Secret. The label identifies the migration, and the
/// annotation names the workload, such as `Deployment/web`.
pub const JOURNAL_KEY: &str = "selector-guard.dev/migration";

impl Cluster {
    /// Returns the metadata of the journal Secrets in these namespaces, where `None` means all namespaces. The
    /// result is empty if the account may not list Secrets.
    fn journals(&self, namespaces: &[Option<&str>]) -> Vec<Object> {
        let secret = Arc::new(Kind::new("", "Secret"));
        let want = |namespace: &Option<&str>| {
            let want = Want::new(&secret, Which::only_in(*namespace));
            Want { only_metadata: true, parameters: want.parameters.clone().labels(JOURNAL_KEY), ..want }
        };
        self.read(&namespaces.iter().map(want).collect::<Vec<_>>()).objects
    }

    /// Returns a problem for each of the render's workloads that is being migrated. An upgrade checks this first.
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

    /// Returns a problem for each journal in the namespace, for an audit. The problem is about the journal's
    /// Secret, because the migration may have deleted the workload for the moment.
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

/// Builds the problem about `subject`, with the command that resumes the migration.
fn unfinished(subject: &Object, what: &str, journal: &Object) -> Problem {
    let citation = journal.origin.citation();
    let mut words = vec!["selector-guard", "migrate", "--pinned"];
    words.extend(journal.id.namespace.iter().flat_map(|namespace| ["--namespace", namespace]));
    words.extend(citation.cluster_options());
    Problem::about(Rule::MigrationUnfinished, subject, &Path::dotted("metadata.name"), what)
        .note("command", shlex::try_join(words).unwrap_or_default())
        .with_help(
            "unless the migration is still running, finish it with that command, or repeat the command that started it",
        )
}
