//! Recognises a consumer that an earlier, failed upgrade has cut off from its pods.

use serde_json::json;

use super::RenderedConsumer;
use crate::finding::{Finding, Rule};
use crate::model::{Id, Selector};
use crate::selection::{PodSets, Request, Translation};

impl RenderedConsumer<'_> {
    /// The targets that it has lost in the cluster through a key that `result` lacks and no running pod has.
    /// A failed Helm 3 upgrade leaves such a key, and no later one removes it, even once the chart has dropped it.
    fn stranded(&self, result: &Selector, translation: &Translation) -> PodSets {
        let (Request { scope, .. }, index) = (&self.request, self.index);
        let is_in_cluster = self.entry.is_some_and(|entry| entry.is_observed);
        let Some(running) = self.request.running_selector().filter(|running| {
            is_in_cluster && running.keys().any(|key| result.keys().all(|kept| kept != key))
        }) else {
            return PodSets::new();
        };
        let closed = |selector: &Selector| {
            selector.filtered(|key| translation.targets.open_keys.iter().all(|open| open != key))
        };
        if !index.select_running(&closed(running), scope).is_empty() {
            return PodSets::new();
        }
        &translation.targets.sets & &index.select_running(&closed(result), scope)
    }

    /// An earlier attempt changed this consumer and was refused the workload, so its pods are cut off now.
    pub(super) fn half_applied(
        &self,
        result: &Selector,
        cut_off_today: &PodSets,
        translation: &Translation,
    ) -> Option<Finding> {
        let cut_off = &(cut_off_today | &self.stranded(result, translation));
        // Only a cluster can show a failed upgrade. In an earlier render, such a selector was a mistake of its own.
        let is_in_cluster = self.entry.is_some_and(|entry| entry.is_observed)
            || cut_off.iter().any(|set| self.index[*set].is_observed);
        if cut_off.is_empty() || !is_in_cluster || self.consumer.in_template {
            return None;
        }
        let what = format!(
            "it is cut off from the running pods of {}, as after a failed upgrade",
            self.index.names(cut_off)
        );
        let help = match self.command_to_set(result) {
            Some(command) => format!(
                "applying this output mends that, except on a Helm 3 retry, which leaves the failed attempt's keys behind; under Helm 3, to mend it now: {command}"
            ),
            None => "applying this output mends that".to_owned(),
        };
        Some(
            self.finding(Rule::HalfApplied, what)
                .note("running", self.request.running_selector()?)
                .with_help(help),
        )
    }

    /// `None` for an object under server-side apply. That removes the key by itself, and a patch would make
    /// kubectl an owner of the selector, with which the next apply would conflict.
    fn command_to_set(&self, selector: &Selector) -> Option<String> {
        let entry = self.entry?;
        let managers =
            entry.object.as_ref().map(|object| object.field("metadata.managedFields")).unwrap_or_default();
        if managers
            .as_array()
            .is_some_and(|managers| managers.iter().any(|manager| manager["operation"] == "Apply"))
        {
            return None;
        }
        let Id { kind, group, name, namespace } = self.id;
        let resource = format!("{kind}.{group}").trim_end_matches('.').to_ascii_lowercase();
        let patch = json!([{"op": "replace", "path": self.consumer.path.pointer(), "value": self.consumer.write(selector)}]).to_string();
        let mut words = vec!["kubectl", "patch", &resource, name];
        words.extend(entry.citation.kubectl_options().iter().map(String::as_str));
        words.extend(namespace.iter().flat_map(|namespace| ["--namespace", namespace]));
        // Under Helm's own name the field stays Helm's, should the release move to server-side apply later.
        words.extend(["--type", "json", "--patch", &patch, "--field-manager", "helm"]);
        shlex::try_join(words).ok()
    }
}
