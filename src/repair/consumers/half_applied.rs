//! Recognises a consumer that an earlier, failed upgrade has cut off from its pods.

use super::RenderedConsumer;
use crate::model::Selector;
use crate::problem::{Problem, Rule};
use crate::selection::{Change, Translation, cut_off_targets};
use crate::yaml::Node;

impl RenderedConsumer<'_> {
    /// An earlier attempt changed this consumer and was refused the workload, so its pods are cut off now.
    pub(super) fn half_applied(&self, translation: &Translation) -> Option<Problem> {
        let result = match &translation.change {
            Change::Unaffected { .. } => &self.request.rendered,
            Change::Translated(new) if new.added_peers.is_empty() => &new.selector,
            _ => return None,
        };
        let is_observed = self.entry.is_some_and(|entry| entry.is_observed);
        let cut_off = &cut_off_targets(&self.request, is_observed, result, &translation.targets, self.index);
        // Only a cluster can show a failed upgrade. In an earlier render, such a selector was a mistake of its own.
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
            "this upgrade gives it its pods back; if that cannot be made now, run `{}`, with the manifests that failed as its PATH unless Helm applied them",
            self.mend_command()
        );
        let problem = self.problem(Rule::HalfApplied, what).note("running", self.request.running_selector()?);
        let problem = problem.note("pods have", Selector::from(pods)).with_help(help);
        Some(problem.proposing(Node::from(&self.consumer.write(result))))
    }

    fn mend_command(&self) -> String {
        let mut words = vec!["selector-guard", "mend"];
        words.extend(self.id.namespace.iter().flat_map(|namespace| ["--namespace", namespace]));
        words.extend(self.entry.into_iter().flat_map(|entry| entry.citation.cluster_options()));
        shlex::try_join(words).unwrap_or_default()
    }
}
