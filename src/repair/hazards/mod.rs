//! Problems that the API server accepts, and that cost traffic or metrics now, or the next upgrade.
//!
//! `audit` reports all of them. The filter and `check` report those that the baseline does not have
//! already, since a warning that comes back with every upgrade is soon read by nobody.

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

/// The objects as they will be applied, and what was there before them.
pub struct Survey<'s> {
    pub objects: &'s [Object],
    pub workloads: &'s [Workload<'s>],
    pub plan: &'s Plan,
    pub baseline: &'s Baseline,
    pub index: &'s PodIndex<'s>,
    /// The workloads whose selector a repair has made overlap with another's. The plan has reported those.
    pub widened: &'s PodSets,
    /// Report the problems that the baseline has too.
    pub is_audit: bool,
}

/// Those that a repaired render has, and its baseline has not.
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
    /// Its selector in the baseline, unless this is an audit.
    earlier: Option<&'s Selector>,
}

impl<'s> Survey<'s> {
    /// All but those of ServiceMonitors, which are not among the objects.
    pub fn problems(&self) -> Vec<Problem> {
        let own_releases = self.own_releases();
        let mut problems = shared_pods::find(self, &own_releases);
        let may_be_too_wide = wide_services::are_possible(self);
        for service in self.services() {
            problems.extend(
                may_be_too_wide.then(|| wide_services::find(self, &service, &own_releases)).flatten(),
            );
            problems.extend(volatile::in_service(&service));
            problems.extend(endpoints::lost_port(self, &service));
            problems.extend(endpoints::changed_run_time_value(self, &service));
        }
        problems.extend(budgets::find(self, &own_releases));
        problems.extend(self.workloads.iter().filter_map(|workload| volatile::in_claims(self, workload)));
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

    /// What the baseline has of an object, for telling whether a problem is new.
    fn earlier(&self, position: usize) -> Option<&'s Entry> {
        self.baseline.of(position).filter(|_| !self.is_audit)
    }

    /// The same for the labels of a workload's pods.
    fn earlier_pod_labels(&self, set: PodSetId) -> Option<&Labels> {
        self.index[set].running_template.as_deref().filter(|_| !self.is_audit)
    }

    /// The Helm releases that the objects are of. Helm deletes what these had and no longer render.
    fn own_releases(&self) -> IndexSet<&'s str> {
        let release = |(position, object): (usize, &'s Object)| {
            self.baseline.of(position).and_then(|entry| entry.release.as_deref()).or(object.release())
        };
        self.objects.iter().enumerate().filter_map(release).collect()
    }

    /// What the baseline has of pods that are not the render's, if they will still be there afterwards.
    fn staying(&self, set: PodSetId, own_releases: &IndexSet<&str>) -> Option<&'s Entry> {
        let entry =
            self.baseline.entries.get(self.index[set].id).filter(|_| self.index[set].is_someone_elses())?;
        stays(entry, own_releases).then_some(entry)
    }
}

/// An earlier render shows only what was once applied, and Helm deletes what its release no longer has.
fn stays(entry: &Entry, own_releases: &IndexSet<&str>) -> bool {
    entry.is_observed && entry.release.as_deref().is_none_or(|release| !own_releases.contains(release))
}

fn selector_path() -> Path {
    Path::dotted("spec.selector")
}
