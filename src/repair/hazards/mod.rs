//! Finds mistakes that the API server accepts, but that lose traffic or metrics, or that will break the next
//! upgrade. An example is a Service that also selects the pods of a Job.
//!
//! `audit` reports every such mistake that it can see. The filter and `check` report only those that the baseline
//! does not have already, since people stop reading a warning that comes back with every upgrade.

mod budgets;
mod charts;
mod endpoints;
pub mod monitors;
pub mod prometheus;
mod shared_pods;
mod volatile;
mod wide_services;

use std::borrow::Cow;

use indexmap::IndexSet;

use crate::baseline::{Baseline, Entry};
use crate::input::Render;
use crate::model::{Labels, Object, Selector, labels};
use crate::problem::Problem;
use crate::repair::{Plan, Workload};
use crate::selection::{PodIndex, PodSetId, PodSets};
use crate::yaml::Path;

/// What the checks in this module look at: the objects, the plan's edits to them, and the baseline.
pub struct Survey<'s> {
    pub objects: &'s [Object],
    pub workloads: &'s [Workload<'s>],
    pub plan: &'s Plan,
    pub baseline: &'s Baseline,
    pub index: &'s PodIndex<'s>,
    /// The workloads whose selector matches another workload's pods because of a repair. The plan has reported those
    /// overlaps already, so they are skipped here.
    pub widened: &'s PodSets,
    /// Whether to report a problem even if the baseline has it too.
    pub is_audit: bool,
}

/// Returns the problems that the repaired render has and the baseline does not.
pub fn new_in_render(
    render: &Render,
    workloads: &[Workload],
    plan: &Plan,
    baseline: &Baseline,
    index: &PodIndex,
    widened: &PodSets,
) -> Vec<Problem> {
    let survey =
        Survey { objects: &render.objects, workloads, plan, baseline, index, widened, is_audit: false };
    let rendered: Vec<_> =
        render.streams.iter().flat_map(|stream| stream.service_monitors(render.kinds)).collect();
    let related: Vec<_> =
        render.streams.iter().flat_map(|stream| stream.related_objects(render.kinds)).collect();
    let of_monitors =
        [monitors::find(&survey, &rendered, |_| false), prometheus::find(&survey, &rendered, &related)];
    [survey.problems(), of_monitors.concat(), charts::changed(&related, baseline)].concat()
}

/// A Service that has a selector, after the repair.
struct Service<'s> {
    object: &'s Object,
    position: usize,
    selector: Selector,
    /// The Service's selector in the baseline. It is always `None` in an audit.
    earlier: Option<&'s Selector>,
}

impl<'s> Survey<'s> {
    /// Runs the checks on workloads, Services and PodDisruptionBudgets. ServiceMonitors and HelmReleases are not
    /// among `objects`, so the caller checks those separately.
    pub fn problems(&self) -> Vec<Problem> {
        let own_releases = self.own_releases();
        let mut problems = shared_pods::find(self, &own_releases);
        let may_be_too_wide = wide_services::are_possible(self);
        for service in self.services() {
            if may_be_too_wide {
                problems.extend(wide_services::find(self, &service, &own_releases));
            }
            problems.extend(volatile::in_service(&service));
            problems.extend(endpoints::lost_port(self, &service));
            problems.extend(endpoints::changed_run_time_value(self, &service));
        }
        problems.extend(budgets::find(self, &own_releases));
        problems.extend(
            self.workloads.iter().filter_map(|workload| volatile::in_volume_claim_templates(self, workload)),
        );
        problems
    }

    fn services(&self) -> impl Iterator<Item = Service<'s>> {
        let services = self.objects.iter().enumerate().filter(|(_, object)| {
            object.kind.is("", "Service")
                && !object.is_ignored()
                && object.text("spec.type") != Some("ExternalName")
        });
        services.filter_map(|(position, object)| {
            let path = selector_path();
            let selector = Selector::from(labels::read(&self.edited(position).get(&path)).ok()?);
            let earlier =
                self.earlier(position).and_then(|entry| entry.selectors.as_ref()?.get("spec.selector"));
            let earlier = earlier.map(|running| &running.written);
            (!selector.is_empty()).then_some(Service { object, position, selector, earlier })
        })
    }

    fn edited(&self, position: usize) -> Cow<'s, Object> {
        self.plan.edited(position, &self.objects[position])
    }

    /// Returns the baseline's entry for an object, to tell whether a problem is new. In an audit it returns `None`,
    /// so that every problem counts as new.
    fn earlier(&self, position: usize) -> Option<&'s Entry> {
        if self.is_audit { None } else { self.baseline.of(position) }
    }

    /// Returns a workload's pod labels in the baseline. In an audit it returns `None`, so that every problem counts
    /// as new.
    fn earlier_pod_labels(&self, set: PodSetId) -> Option<&Labels> {
        if self.is_audit { None } else { self.index[set].running_template.as_deref() }
    }

    /// Returns the names of the Helm releases that the objects belong to. Helm will delete any object of these
    /// releases that the render lacks.
    fn own_releases(&self) -> IndexSet<&'s str> {
        let release = |(position, object): (usize, &'s Object)| {
            self.baseline.of(position).and_then(|entry| entry.release.as_deref()).or(object.release())
        };
        self.objects.iter().enumerate().filter_map(release).collect()
    }

    /// Returns the baseline's entry for a workload outside the render, if that workload will still exist after the
    /// upgrade.
    fn staying(&self, set: PodSetId, own_releases: &IndexSet<&str>) -> Option<&'s Entry> {
        if !self.index[set].is_someone_elses() {
            return None;
        }
        let entry = self.baseline.entries.get(self.index[set].id)?;
        outlives_the_upgrade(entry, own_releases).then_some(entry)
    }
}

/// Whether an object that the render lacks will still exist after the upgrade.
///
/// The object must have been seen in a cluster, since an earlier render does not show that it still exists. It must
/// also not belong to a release that is being upgraded, since Helm would delete it.
fn outlives_the_upgrade(entry: &Entry, own_releases: &IndexSet<&str>) -> bool {
    entry.is_observed && entry.release.as_deref().is_none_or(|release| !own_releases.contains(release))
}

fn selector_path() -> Path {
    Path::dotted("spec.selector")
}
