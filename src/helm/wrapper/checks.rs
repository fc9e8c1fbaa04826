//! What can be checked of a Helm release beyond its selectors, since the wrapper knows how it will be applied.

use indexmap::IndexSet;

use crate::baseline::{DataHolder, Membership};
use crate::cluster::dry_run::{self, Applier, Upgrade};
use crate::cluster::{Cluster, Want};
use crate::helm::wrapper::HelmCall;
use crate::helm::wrapper::release::Release;
use crate::input::Render;
use crate::model::Object;
use crate::problem::{Problem, Result, Rule};
use crate::repair::Plan;
use crate::run::Options;

/// Who made a pin, for its mark.
pub const PINNED_BY: &str = "selector-guard helm";

pub struct ReleaseChecks<'r> {
    pub cluster: &'r Cluster,
    pub call: &'r HelmCall,
    pub rendered: &'r Release,
    pub running: &'r Release,
    /// The manifest of `running`.
    pub previous: &'r Render<'r>,
}

impl ReleaseChecks<'_> {
    pub fn review(&self, options: &Options, render: &Render, plan: &mut Plan) {
        plan.mark_pins(render, PINNED_BY);
        let all_of = |render: &Render| {
            render.objects.iter().cloned().chain(render.objects_in_no_table()).collect::<Vec<_>>()
        };
        let (objects, previous) = (all_of(render), all_of(self.previous));
        let earlier_hooks: Vec<_> = objects
            .iter()
            .filter(|object| object.is_hook())
            .filter(|hook| self.rendered.version == 1 || render.host.runs_first(hook))
            .cloned()
            .collect();
        // Helm creates the namespace first, and until then the server refuses all that goes into it.
        let lacks_its_namespace = self.rendered.version == 1
            && self.call.has("--create-namespace")
            && !matches!(self.cluster.has_namespace(&self.cluster.namespace), Ok(Some(true)));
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

        for problem in plan.problems.iter_mut().chain(&mut plan.predicted_refusals) {
            self.advise_for_helm(problem);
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

    /// The live objects with data that the running release has and the new render lacks. Helm will delete those,
    /// so a failure to read them stops the upgrade.
    pub fn dropped_data(&self, render: &Render) -> Result<Vec<DataHolder>> {
        let with_data = |render: &Render| {
            let claims = render.other_objects(&|kind| kind == "PersistentVolumeClaim", &|_| true);
            render.objects.iter().cloned().chain(claims).filter(DataHolder::holds_data).collect::<Vec<_>>()
        };
        let namespace = &self.cluster.namespace;
        let placed = |object: &Object| object.id.in_namespace(Some(self.cluster.namespace_of(object)));
        let staying: IndexSet<_> = with_data(render).iter().map(placed).collect();
        let mut dropped = with_data(self.previous);
        dropped.retain(|object| !staying.contains(&placed(object)));
        let wants: Vec<_> =
            dropped.iter().map(|object| Want::one(&object.kind, &object.id, namespace)).collect();
        let live = self.cluster.read(&wants).whole()?;
        Ok(live
            .iter()
            .filter_map(DataHolder::of)
            .map(|holder| DataHolder { membership: Membership::RunningRelease, ..holder })
            .collect())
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
    }
}
