//! Recognises a Service, policy or other selector that an earlier, failed upgrade has cut off from its pods.
//!
//! Say an upgrade changed a Service to `app=shop`, and the API server then refused the Deployment's new selector.
//! The pods still have `app=web`, so the Service has no endpoints.

use super::RenderedConsumer;
use crate::model::Selector;
use crate::problem::{Problem, Rule};
use crate::selection::{Change, Translation, cut_off_targets};
use crate::yaml::Node;

impl RenderedConsumer<'_> {
    /// Returns a `half-applied` problem if the selector in the cluster misses running pods that it will select again
    /// once this upgrade is applied.
    pub(super) fn half_applied(&self, translation: &Translation) -> Option<Problem> {
        let result = match &translation.change {
            Change::Unaffected { .. } => &self.request.rendered,
            Change::Translated(new) if new.added_peers.is_empty() => &new.selector,
            _ => return None,
        };
        let is_observed = self.entry.is_some_and(|entry| entry.is_observed);
        let cut_off = &cut_off_targets(&self.request, is_observed, result, &translation.targets, self.index);
        // Only a baseline from a cluster can show a failed upgrade. If the baseline is an earlier render, a selector
        // that misses its pods was simply a mistake in that render.
        let is_in_cluster = is_observed || cut_off.iter().any(|set| self.index[*set].is_observed);
        if cut_off.is_empty() || !is_in_cluster || self.consumer.in_template {
            return None;
        }
        let what = format!(
            "it is cut off from the running pods of {}, as after a failed upgrade",
            self.index.names(cut_off)
        );
        let pods = self.index[*cut_off.first()?].running_pods(*cut_off.first()?).first()?.labels.clone();
        let help = format!(
            "this upgrade reconnects it to its pods; if you cannot upgrade now, run `{}`, and pass it the manifests that failed unless Helm applied them",
            self.mend_command()
        );
        let problem = self.problem(Rule::HalfApplied, what).note("running", self.request.running_selector()?);
        let problem = problem.note("pods have", Selector::from(pods)).with_help(help);
        Some(problem.proposing(Node::from(&self.consumer.write(result))))
    }

    /// Returns the `selector-guard mend` command for this object's namespace and cluster.
    fn mend_command(&self) -> String {
        let mut words = vec!["selector-guard", "mend"];
        words.extend(self.id.namespace.iter().flat_map(|namespace| ["--namespace", namespace]));
        words.extend(self.entry.into_iter().flat_map(|entry| entry.citation.cluster_options()));
        shlex::try_join(words).unwrap_or_default()
    }
}
