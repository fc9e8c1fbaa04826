//! Builds workloads and selectors for the unit tests of this module. Everything is in the namespace `shop`.

use std::borrow::Cow;

use super::{ConsumerRequest, Context, PodIndex, PodSet, Selection};
use crate::baseline::Namespaces;
use crate::model::{Form, Id, Labels, Pod, Pods, Role, Scope, Selector};

use crate::model::testing::{labels, selector};

/// One workload, with the data that a [`PodSet`] borrows.
pub struct Sample {
    id: Id,
    pinned: Selector,
    asked: Selector,
    running: Labels,
    rendered: Option<Labels>,
    repaired: Option<Labels>,
    pods: Option<Pods>,
    is_repaired: bool,
}

/// A Deployment named `web` that runs with the selector `old`, is rendered with `new`, and is pinned to `old`.
pub fn web(old: &str, new: &str) -> Sample {
    Sample {
        id: Id {
            kind: "Deployment".into(),
            group: "apps".into(),
            name: "web".into(),
            namespace: Some("shop".into()),
        },
        pinned: selector(old),
        asked: selector(new),
        running: labels(old),
        rendered: Some(labels(new)),
        repaired: Some(labels(&format!("{new},{old}"))),
        pods: None,
        is_repaired: old != new,
    }
}

/// A Deployment that is in the baseline and not in the render, such as another team's.
pub fn stranger(pod_labels: &str) -> Sample {
    Sample { rendered: None, repaired: None, ..web(pod_labels, pod_labels).named("stranger") }
}

impl Sample {
    pub fn named(mut self, name: &str) -> Self {
        self.id.name = name.into();
        self
    }

    /// Adds labels to the running, the rendered and the repaired pod template.
    pub fn also(mut self, more: &str) -> Self {
        self.rendered.iter_mut().chain(&mut self.repaired).for_each(|template| template.extend(labels(more)));
        self.running_with(more)
    }

    /// Adds labels to the running pod template only.
    pub fn running_with(mut self, more: &str) -> Self {
        self.running.extend(labels(more));
        self
    }

    /// Gives the workload running Pods with these labels. A Pod that has the label key `ending` is terminating.
    pub fn with_pods(self, pods: &[&str]) -> Self {
        let pod = |text: &&str| Pod { labels: labels(text), is_terminating: text.contains("ending=") };
        Self { pods: Some(pods.iter().map(pod).collect()), ..self }
    }
}

/// All the workloads of one test.
pub struct World(Vec<Sample>);

impl World {
    pub fn of(workloads: impl Into<Vec<Sample>>) -> Self {
        Self(workloads.into())
    }

    pub fn sets(&self) -> Vec<PodSet<'_>> {
        self.0
            .iter()
            .map(|workload| PodSet {
                running_template: Some(Cow::Borrowed(&workload.running)),
                pods: workload.pods.as_ref(),
                rendered: workload.rendered.as_ref(),
                repaired: workload.repaired.as_ref(),
                owners: vec![&workload.pinned, &workload.asked],
                is_repaired: workload.is_repaired,
                ..PodSet::running(&workload.id, None)
            })
            .collect()
    }

    pub fn with_index<T>(&self, ask: impl FnOnce(&PodIndex) -> T) -> T {
        ask(&PodIndex::new(self.sets(), &Namespaces::new()))
    }
}

/// A request to translate a PodDisruptionBudget's selector. `running` is `None` if the PodDisruptionBudget is new.
pub fn request(rendered: &str, running: Option<&str>) -> ConsumerRequest {
    ConsumerRequest {
        rendered: selector(rendered),
        other_terms: Selector::default(),
        home: Some("shop".into()),
        running: running.map(|text| selection(text, Scope::only(Some("shop")))).into_iter().collect(),
        is_proved_as_new: false,
        predecessors: Default::default(),
        siblings: Default::default(),
        scope: Scope::only(Some("shop")),
        context: Context::default(),
        form: Form::LabelSelector,
        role: Role::Other,
        in_template: false,
        forbidden_keys: Vec::new(),
        only_candidate: None,
        keeps_running_pods: true,
    }
}

pub fn selection(text: &str, scope: Scope) -> Selection {
    Selection { selector: selector(text), other_terms: Selector::default(), scope }
}
