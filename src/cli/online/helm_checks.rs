//! What can be checked of a Helm release beyond its selectors, since the wrapper knows how it will be applied.

use indexmap::IndexSet;

use crate::cli::arguments::Options;
use crate::cluster::Cluster;
use crate::cluster::dry_run::{self, Applier, Upgrade};
use crate::finding::{Finding, Rule, Severity};
use crate::helm::wrapper::HelmCall;
use crate::helm::wrapper::release::Release;
use crate::helm::{deletions, hooks};
use crate::input::Render;
use crate::model::Object;
use crate::repair::Repairs;

/// Who made a pin, for its mark.
pub const PINNED_BY: &str = "selector-guard helm";

pub struct ReleaseChecks<'r> {
    pub cluster: &'r Cluster,
    pub call: &'r HelmCall,
    pub rendered: &'r Release,
    pub running: &'r Release,
    /// The manifest of `running`.
    pub previous: &'r Render<'r>,
    /// Helm 3 shows a post-renderer no hooks.
    pub hides_hooks: bool,
}

impl ReleaseChecks<'_> {
    pub fn review(&self, options: &Options, render: &Render, repairs: &mut Repairs) {
        repairs.mark_pins(render, PINNED_BY);
        let all_of = |render: &Render| {
            render.objects.iter().cloned().chain(render.objects_in_no_table()).collect::<Vec<_>>()
        };
        let (objects, previous) = (all_of(render), all_of(self.previous));
        let event = if self.rendered.version > 1 { "pre-upgrade" } else { "pre-install" };
        let earlier_hooks: Vec<_> =
            objects.iter().filter(|object| hooks::runs_at(object, event)).cloned().collect();
        // Helm creates the namespace first, and until then the server refuses all that goes into it.
        let lacks_its_namespace = self.rendered.version == 1
            && self.call.has("--create-namespace")
            && self.cluster.lacks_its_namespace();
        if lacks_its_namespace {
            repairs.findings.push(Finding::new(
                Rule::NotCompared,
                "no dry runs were sent, since the namespace does not exist yet",
            ));
        } else if !options.no_dry_run {
            let release = Some(self.rendered.name.as_str());
            let upgrade = Upgrade {
                applier: self.applier(),
                release,
                previous: &previous,
                earlier_hooks: &earlier_hooks,
            };
            dry_run::review(self.cluster, &upgrade, render, repairs);
        }
        let pinned: IndexSet<_> = repairs.pins.iter().map(|pin| pin.position).collect();
        repairs.findings.extend(
            pinned
                .iter()
                .filter_map(|pinned| hooks::deleting_a_pinned(&render.objects[*pinned], &earlier_hooks)),
        );
        repairs.findings.extend(self.deleted_data(&previous, &objects, !pinned.is_empty()));
        for finding in &mut repairs.findings {
            if matches!(finding.rule, Rule::ImmutableField | Rule::ServerRefuses) {
                hooks::qualify(finding, &earlier_hooks);
            }
            self.advise_for_helm(finding);
        }
        if self.call.is_preview() {
            only_warn_of_refusals(&mut repairs.findings);
        }
    }

    fn applier(&self) -> Applier {
        if self.call.has("--force") || self.call.has("--force-replace") {
            Applier::HelmReplace
        } else if self.rendered.is_server_side_applied() {
            let takes_over_patches = !self.running.is_server_side_applied();
            Applier::HelmServerSide {
                forces_conflicts: self.call.has("--force-conflicts"),
                takes_over_patches,
            }
        } else {
            Applier::HelmPatch
        }
    }

    fn deleted_data(&self, previous: &[Object], rendered: &[Object], is_let_through: bool) -> Vec<Finding> {
        let Cluster { namespace, kubectl_options, .. } = self.cluster;
        let has_successor =
            deletions::with_data(rendered, previous, namespace).iter().any(|id| id.kind == "StatefulSet");
        let finding = |id| match self.cluster.find(&id) {
            Ok(live) => deletions::finding(&live?, is_let_through, has_successor, kubectl_options),
            Err(_) => Some(Finding::new(
                Rule::ClaimDeleted,
                format!("the new release does not have {id}, which could not be read"),
            )),
        };
        deletions::with_data(previous, rendered, namespace).into_iter().filter_map(finding).collect()
    }

    fn advise_for_helm(&self, finding: &mut Finding) {
        // A pin's mark says where it is to go. Anything else takes the chart.
        let name = &self.rendered.name;
        let command = match finding.rule {
            Rule::SelectorPinned | Rule::HookDeletesWorkload => {
                format!("`{}`", self.call.command_for(&["migrate", name]))
            }
            _ => "the same command with `helm migrate` in place of `helm upgrade`".to_owned(),
        };
        finding.help =
            finding.help.take().map(|help| help.replace("`selector-guard migrate`", &command).into());
        if finding.rule == Rule::HookRelabelled && self.hides_hooks {
            finding.severity = Severity::Warning;
            finding.help = Some("Helm 3 lets no post-renderer change a hook, so it will run without those labels; Helm 4 does".into());
        }
    }
}

/// A preview renders without `lookup`, so it may have values that the upgrade will not.
pub fn only_warn_of_refusals(findings: &mut [Finding]) {
    for finding in findings.iter_mut().filter(|finding| finding.is_error()) {
        if matches!(finding.rule, Rule::ImmutableField | Rule::ServerRefuses | Rule::ClaimDeleted) {
            finding.severity = Severity::Warning;
        }
    }
}
