//! Proves that a repaired selector treats other people's pods as the running or the rendered one does.
//!
//! The manifests do not show every pod, so this is decided for every pod that could exist:
//!
//! ```text
//! gains nothing    output               ⊆  rendered ∪ running ∪ own pods
//! loses nothing    rendered ∩ running   ⊆  output ∪ own pods
//! ```
//!
//! Own pods are the pods that a repaired workload's selector matches. A pod that the baseline shows, and that
//! belongs to another workload, is never an own pod.
//!
//! A selector that is new has no running version. If it is in a policy, its output must still select all that
//! `rendered` selects, own pods aside. Any other new selector has nothing to lose. The proof does not depend on
//! how the output was chosen, so it also catches a mistake in that choice.

use std::fmt;

use indexmap::IndexMap;

use super::boxes::{Boxes, ExamplePod, PodBox};
use super::{PodSet, PodSetId};
use crate::model::{Consumer, Form, Labels, Role, RunningSelector, Scope, Selector};

/// The proof gives up after this many steps, because specially crafted selectors can make it take exponential time.
const MAX_SUBTRACTIONS: usize = 200_000;
/// The label keys under which charts record the name of their Helm release.
pub const RELEASE_KEYS: [&str; 2] = ["app.kubernetes.io/instance", "release"];
/// Stands for the namespace that the render is applied to, when that is not known. No real namespace has this name.
pub const UNKNOWN_NAMESPACE: &str = "";

/// One version of a selector, together with the namespaces in which it selects pods.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Selection {
    /// The terms on labels that a pod template can have, such as `app=web`.
    pub selector: Selector,
    /// The terms that pick a replica, a revision or a service account, such as `apps.kubernetes.io/pod-index=0`.
    pub other_terms: Selector,
    pub scope: Scope,
}

/// The running, rendered and repaired versions of one selector, or of all the peers of one policy rule.
pub struct Versions<'v> {
    /// Empty if the baseline does not have the selector.
    pub running: &'v [Selection],
    pub rendered: &'v [Selection],
    /// The version that the repair hands on, and that has to be proved.
    pub output: &'v [Selection],
    /// A selector that limits all three versions. For example, an Istio subset only selects among its Service's
    /// pods.
    pub within: &'v Selector,
    pub role: Role,
    /// The namespace of the object that has the selector.
    pub home: Option<&'v str>,
}

/// Why the proof failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Breach {
    /// The output selects this pod, although neither the running nor the rendered selector does.
    Gains(ExamplePod),
    /// The output does not select this pod, although it has to.
    Loses(ExamplePod),
    /// The proof gave up after [`MAX_SUBTRACTIONS`] steps.
    TooComplex,
}

/// The pods that count as belonging to a repaired workload. The proof lets a repair gain or lose these pods.
///
/// Each map is keyed by the workload's namespace.
pub struct OwnPods {
    /// The pods that a repaired workload's running or rendered selector matches.
    by_selector: IndexMap<String, Boxes>,
    /// The pods that have the workload's release label, such as `release=prod`. They count as own pods only for a
    /// selector that has no running version.
    by_release: IndexMap<String, Boxes>,
    /// The pods that have both the release label and the old labels that the pin keeps, such as
    /// `release=prod,name=shop`. They can only be this release's pods under its old name. They count as own pods
    /// for `Role::Policy` and `Role::Other`, such as a NetworkPolicy's `spec.podSelector` or a PodDisruptionBudget.
    by_old_name: IndexMap<String, Boxes>,
    /// Pods in the baseline that fit one of the maps above, but belong to a workload outside the render. The proof
    /// checks these one by one, so that they are not mistaken for own pods.
    lookalikes: Vec<ExamplePod>,
}

/// Checks that `versions.output` neither gains nor loses a pod, apart from own pods. The error has an example pod.
pub fn prove(versions: &Versions, own: &OwnPods) -> Result<(), Breach> {
    let Versions { running, rendered, output, within, role, home } = *versions;
    let is_policy = role.is_policy();
    let [running_pods, rendered_pods, output_pods] = [running, rendered, output]
        .map(|selections| selections.iter().flat_map(Selection::boxes).collect::<Boxes>());
    let is_new = running.is_empty();
    let within_pods = PodBox::default().with_pod_labels(within);
    for pod in own.lookalikes.iter().filter(|pod| within_pods.contains(pod)) {
        let [in_running, in_rendered, in_output] =
            [&running_pods, &rendered_pods, &output_pods].map(|pods| pods.containing(pod).is_some());
        if in_output && !in_running && !in_rendered {
            return Err(Breach::Gains(pod.clone()));
        }
        if !in_output && in_rendered && (in_running || (is_new && is_policy)) {
            return Err(Breach::Loses(pod.clone()));
        }
    }
    let mut subtractions = 0;
    // Finds a pod of `pods` that is in none of `covers` and is not an own pod.
    let mut pod_outside = |pods: &PodBox, covers: &[&Boxes]| {
        let cover_of = |pod: &ExamplePod| {
            let selected = covers.iter().find_map(|cover| cover.containing(pod)).cloned();
            selected.or_else(|| own.containing(pod, home, is_new, matches!(role, Role::Policy | Role::Other)))
        };
        uncovered_pod(pods.clone().with_pod_labels(within), cover_of, &mut subtractions)
    };
    for pods in output_pods.iter() {
        if let Some(pod) = pod_outside(pods, &[&rendered_pods, &running_pods])? {
            return Err(Breach::Gains(pod));
        }
    }
    if is_new && !is_policy {
        return Ok(());
    }
    for pods in rendered_pods.iter() {
        let Some(pod) = pod_outside(pods, &[&output_pods])? else { continue };
        if is_new {
            return Err(Breach::Loses(pod));
        }
        for before in running_pods.iter() {
            if let Some(pod) = pod_outside(&pods.intersection(before), &[&output_pods])? {
                return Err(Breach::Loses(pod));
            }
        }
    }
    Ok(())
}

/// Finds a pod in `pods` for which `cover_of` returns no box. Returns `None` if every pod is covered.
///
/// Each step takes an example pod from what is left, and subtracts the whole box that covers that pod.
fn uncovered_pod(
    pods: PodBox,
    cover_of: impl Fn(&ExamplePod) -> Option<PodBox>,
    subtractions: &mut usize,
) -> Result<Option<ExamplePod>, Breach> {
    let mut remaining = vec![pods];
    while let Some(piece) = remaining.pop() {
        let Some(pod) = piece.example() else { continue };
        let Some(cover) = cover_of(&pod) else { return Ok(Some(pod)) };
        *subtractions += 1;
        if *subtractions > MAX_SUBTRACTIONS {
            return Err(Breach::TooComplex);
        }
        remaining.extend(piece.minus(&cover));
    }
    Ok(None)
}

impl Selection {
    /// The selector as it is written in its object. `home` is the namespace of that object.
    pub fn of(consumer: &Consumer, home: Option<&str>) -> Self {
        Self::new(consumer.form, &consumer.written, consumer.scope(home))
    }

    /// The version of the consumer's selector that the baseline recorded.
    pub fn running(consumer: &Consumer, running: &RunningSelector, home: Option<&str>) -> Self {
        Self::new(consumer.form, &running.written, consumer.scope_with(running.namespaces.as_ref(), home))
    }

    fn new(form: Form, written: &Selector, scope: Scope) -> Self {
        let other_terms = form.other_terms(written).with_keys(|key| form.label_key(key).to_owned());
        Self { selector: form.template_terms(written), other_terms, scope }
    }

    pub fn with_selector(&self, selector: &Selector) -> Self {
        Self { selector: selector.clone(), other_terms: self.other_terms.clone(), scope: self.scope.clone() }
    }

    /// The selected pods as boxes: one box for each namespace that the scope names, and one for all the namespaces
    /// that it selects by label.
    pub(super) fn boxes(&self) -> impl Iterator<Item = PodBox> {
        let pods = PodBox::default().with_pod_labels(&self.selector).with_pod_labels(&self.other_terms);
        let selected =
            self.scope.selected.as_ref().map(|namespaces| pods.clone().with_namespace_labels(namespaces));
        let named = self.scope.named.iter().map(|name| name.as_deref().unwrap_or(UNKNOWN_NAMESPACE));
        named.map(move |name| pods.clone().in_namespace(name)).chain(selected)
    }
}

impl OwnPods {
    /// Collects the own pods of every repaired workload among `sets`.
    pub fn of(sets: &[PodSet]) -> Self {
        let [mut by_selector, mut by_release, mut by_old_name] =
            [(); 3].map(|()| IndexMap::<_, Vec<_>>::new());
        let pods_of = |selector: &Selector| PodBox::default().with_pod_labels(selector);
        for set in sets.iter().filter(|set| set.is_repaired) {
            let (namespace, owners) =
                (set.id.namespace.as_deref().unwrap_or(UNKNOWN_NAMESPACE), set.owning_selectors());
            for selector in &owners {
                by_selector.entry(namespace).or_default().push(pods_of(selector));
                for (key, value) in
                    selector.match_labels.iter().filter(|(key, _)| RELEASE_KEYS.contains(&key.as_str()))
                {
                    let release = Labels::from_iter([(key.clone(), value.clone())]).into();
                    by_release.entry(namespace).or_default().push(pods_of(&release));
                }
            }
            if let [pinned, .., rendered] = &owners[..] {
                let old_name =
                    pinned.retaining(|term| RELEASE_KEYS.contains(&term.key) || !rendered.implies(term));
                let is_of_a_release = RELEASE_KEYS.iter().any(|key| old_name.match_labels.contains_key(*key));
                if is_of_a_release && old_name.terms().count() > 1 {
                    by_old_name.entry(namespace).or_default().push(pods_of(&old_name));
                }
            }
        }
        let [by_selector, by_release, by_old_name] = [by_selector, by_release, by_old_name].map(|all| {
            all.into_iter().map(|(name, boxes)| (name.to_owned(), Boxes::from_iter(boxes))).collect()
        });
        let mut own = Self { by_selector, by_release, by_old_name, lookalikes: Vec::new() };
        let mut lookalikes = Vec::new();
        for set in sets.iter().filter(|set| set.is_someone_elses()) {
            let namespace = set.id.namespace.as_deref();
            let pods = set
                .running_pods(PodSetId(0))
                .into_iter()
                .map(|pod| ExamplePod::new(pod.labels, namespace.unwrap_or(UNKNOWN_NAMESPACE)));
            lookalikes.extend(pods.filter(|pod| own.containing(pod, namespace, true, true).is_some()));
        }
        own.lookalikes = lookalikes;
        own
    }

    /// Returns a box of own pods that contains `pod`, or `None` if `pod` is not an own pod. The two flags say
    /// whether `by_release` and `by_old_name` count.
    ///
    /// `home` is the namespace of the object whose selector is being proved. If that object or a workload names no
    /// namespace, the two are assumed to be in the same one, since they come from the same render.
    fn containing(
        &self,
        pod: &ExamplePod,
        home: Option<&str>,
        with_release: bool,
        with_old_name: bool,
    ) -> Option<PodBox> {
        let namespace = pod.namespace();
        let in_map = |owners: &IndexMap<String, Boxes>| {
            let in_namespace = |name: &str| owners.get(name)?.containing(pod);
            let beside_consumer = || match home {
                Some(home) if home == namespace => in_namespace(UNKNOWN_NAMESPACE),
                None if namespace == UNKNOWN_NAMESPACE => {
                    owners.values().find_map(|boxes| boxes.containing(pod))
                }
                _ => None,
            };
            in_namespace(namespace).or_else(beside_consumer).cloned()
        };
        let mut own = in_map(&self.by_selector);
        if own.is_none() && with_old_name {
            own = in_map(&self.by_old_name);
        }
        if own.is_none() && with_release {
            own = in_map(&self.by_release);
        }
        Some(own?.in_namespace(namespace))
    }
}

/// The end of a sentence whose subject is the selector, such as "would no longer select a pod with app=web".
impl fmt::Display for Breach {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gains(pod) => write!(
                out,
                "would also select {pod}, which neither the running nor the rendered selector does"
            ),
            Self::Loses(pod) => write!(out, "would no longer select {pod}"),
            Self::TooComplex => {
                write!(out, "cannot be proved safe within the limit of {MAX_SUBTRACTIONS} steps")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::model::NAME_LABEL;
    use crate::model::testing::{labels, selector};
    use crate::selection::testing::{World, web};

    fn selections(count: std::ops::Range<usize>) -> impl Strategy<Value = Vec<Selection>> {
        let term = |key| {
            select(&["", "", "K=x", "K=y", "K=x|y", "K!=x", "K", "!K"][..])
                .prop_map(move |term| term.replace('K', key))
        };
        let scope = select(vec![
            Scope::only(Some("shop")),
            Scope::only(Some("shop")),
            Scope::everywhere(),
            Scope::selected_by(selector("team=x")),
            Scope {
                named: vec![Some("edge".into())],
                selected: Some(selector(&format!("{NAME_LABEL}!=shop,!team"))),
            },
        ]);
        let selection =
            (term("a"), term("b"), term("release"), scope).prop_map(|(a, b, release, scope)| Selection {
                selector: selector(&[a, b, release].join(",")),
                other_terms: Selector::default(),
                scope,
            });
        prop::collection::vec(selection, count)
    }

    /// Every possible pod, as its labels, its namespace's name and its namespace's labels. The value `z` stands for
    /// every value that no selector names.
    fn every_pod() -> Vec<(Labels, &'static str, Labels)> {
        let choices = |key: &str| {
            ["x", "y", "z"].map(|value| format!("{key}={value}")).into_iter().chain([String::new()])
        };
        let mut pods = Vec::new();
        for own in choices("a").flat_map(|a| choices("b").map(move |b| format!("{a},{b}"))) {
            for (release, team) in
                choices("release").flat_map(|one| choices("team").map(move |other| (one.clone(), other)))
            {
                for name in ["shop", "edge", "far"] {
                    pods.push((
                        labels(&format!("{own},{release}")),
                        name,
                        labels(&format!("{NAME_LABEL}={name},{team}")),
                    ));
                }
            }
        }
        pods
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 400, failure_persistence: None, ..Config::default() })]

        #[test]
        fn the_proof_agrees_with_trying_every_pod(
            (running, rendered, further) in (selections(0..4), selections(1..4), selections(0..2)),
            (kept, is_policy) in (0..64_usize, any::<bool>()),
        ) {
            // A random output would nearly always fail the proof. An output that is built from the running and the
            // rendered selectors often passes, so both answers get tested.
            let chosen = running.iter().chain(&rendered).enumerate().filter(|(position, _)| kept >> position & 1 == 1);
            let output: Vec<_> = chosen.map(|(_, selection)| selection.clone()).chain(further).collect();
            let owners = ["a=x,b=y,release=x", "a=y,release=x"];
            let (mut gains, mut loses) = (false, false);
            for (pod, name, namespace) in every_pod() {
                let [was, meant, is] = [&running, &rendered, &output].map(|selections| {
                    selections.iter().any(|one| one.selector.matches(&pod) && one.scope.reaches(Some(name), Some(&namespace)))
                });
                let is_of_the_release = running.is_empty() && selector("release=x").matches(&pod);
                if name != "shop" || !(is_of_the_release || owners.iter().any(|own| selector(own).matches(&pod))) {
                    gains |= is && !was && !meant;
                    loses |= !is && meant && if running.is_empty() { is_policy } else { was };
                }
            }
            let own = OwnPods::of(&World::of([web(owners[0], owners[1])]).sets());
            let within = &Selector::default();
            match prove(&Versions { running: &running, rendered: &rendered, output: &output, within, role: if is_policy { Role::Peer } else { Role::Service }, home: Some("shop") }, &own) {
                Ok(()) => prop_assert!(!gains && !loses),
                Err(Breach::Gains(_)) => prop_assert!(gains),
                Err(breach) => prop_assert!(loses && !gains && matches!(breach, Breach::Loses(_))),
            }
        }
    }

    #[test]
    fn a_failure_shows_a_pod() {
        let own = OwnPods::of(&World::of([web("app=web", "app=shop")]).sets());
        let anywhere = |text| {
            [Selection {
                selector: selector(text),
                other_terms: Selector::default(),
                scope: Scope::everywhere(),
            }]
        };
        let (rendered, output, within) = (&anywhere("app=shop"), &anywhere("app=web"), &Selector::default());
        let breach = prove(
            &Versions { running: &[], rendered, output, within, role: Role::Peer, home: Some("shop") },
            &own,
        );
        assert!(
            breach
                .unwrap_err()
                .to_string()
                .starts_with("would also select a pod with app=web in namespace other")
        );
    }
}
