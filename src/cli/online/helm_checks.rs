//! What can be checked of a Helm release beyond its selectors, since the wrapper knows how it will be applied.

use indexmap::IndexSet;

use crate::cli::arguments::Options;
use crate::cluster::Cluster;
use crate::cluster::dry_run::{self, Applier, Upgrade};
use crate::helm::wrapper::HelmCall;
use crate::helm::wrapper::release::Release;
use crate::helm::{deletions, hooks};
use crate::input::Render;
use crate::model::Object;
use crate::problem::{Harm, Problem, Risk, Rule};
use crate::repair::Plan;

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
    pub fn review(&self, options: &Options, render: &Render, plan: &mut Plan) {
        plan.mark_pins(render, PINNED_BY);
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
            plan.problems.push(Problem::new(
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
            dry_run::review(self.cluster, &upgrade, render, plan);
        }
        let pinned: IndexSet<_> = plan.pins.iter().map(|pin| pin.position).collect();
        plan.problems.extend(
            pinned
                .iter()
                .filter_map(|pinned| hooks::deleting_a_pinned(&render.objects[*pinned], &earlier_hooks)),
        );
        plan.problems.extend(self.deleted_data(&previous, &objects, !pinned.is_empty()));
        for refusal in &mut plan.predicted_refusals {
            hooks::qualify(refusal, &earlier_hooks);
        }
        for problem in plan.problems.iter_mut().chain(&mut plan.predicted_refusals) {
            self.advise_for_helm(problem);
        }
        if self.call.is_preview() {
            only_warn_of_refusals(plan);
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

    fn deleted_data(&self, previous: &[Object], rendered: &[Object], is_let_through: bool) -> Vec<Problem> {
        let Cluster { namespace, kubectl_options, .. } = self.cluster;
        let has_successor =
            deletions::with_data(rendered, previous, namespace).iter().any(|id| id.kind == "StatefulSet");
        let problem = |id| match self.cluster.find(&id) {
            Ok(live) => deletions::problem(&live?, is_let_through, has_successor, kubectl_options),
            Err(_) => Some(Problem::new(
                Rule::ClaimDeleted,
                format!("the new release does not have {id}, which could not be read"),
            )),
        };
        deletions::with_data(previous, rendered, namespace).into_iter().filter_map(problem).collect()
    }

    fn advise_for_helm(&self, problem: &mut Problem) {
        // A pin's mark says where it is to go. Anything else takes the chart.
        let name = &self.rendered.name;
        let command = match problem.rule {
            Rule::SelectorPinned | Rule::HookDeletesWorkload => {
                format!("`{}`", self.call.command_for(&["migrate", name]))
            }
            _ => "the same command with `helm migrate` in place of `helm upgrade`".to_owned(),
        };
        problem.help =
            problem.help.take().map(|help| help.replace("`selector-guard migrate`", &command).into());
        if problem.rule == Rule::HookRelabelled && self.hides_hooks {
            problem.risk = Risk::certain(Harm::Other);
            problem.help = Some("Helm 3 lets no post-renderer change a hook, so it will run without those labels; Helm 4 does".into());
        }
    }
}

/// A preview renders without `lookup`, so it may have values that the upgrade will not.
pub fn only_warn_of_refusals(plan: &mut Plan) {
    for refusal in &mut plan.predicted_refusals {
        refusal.risk.is_certain = false;
    }
    for problem in plan.problems.iter_mut().filter(|problem| problem.risk.harm == Harm::DataDeleted) {
        problem.risk = Risk::likely(Harm::DataDeleted);
    }
}
