//! Selectors as sets of pods, so that one can be subtracted from another.
//!
//! A selector allows a set of values for each key, and "the pod has no such label" counts as a value. So
//! it is a box with one side for each key. The labels of the pod's namespace are further sides.
//!
//! ```text
//! app=web                        app: {web}
//! app=web,team=a                 app: {web}   team: {a}
//! the first minus the second     app: {web}   team: anything but a, or no such label
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::rc::Rc;

use indexmap::IndexMap;
use smol_str::SmolStr;

use crate::model::{Labels, NAME_LABEL, Operator, Selector, Term};

/// When a subtraction leaves a key with more allowed values than this, the box is split into one box for each
/// value, so that the next subtraction does not copy the whole list again. It is also the number of boxes up to
/// which [`Boxes`] builds no index.
const FEW_VALUES: usize = 8;

/// The key of a label on the pod itself, or of a label on the pod's namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum LabelKey {
    Pod(SmolStr),
    Namespace(SmolStr),
}

/// The values that a box allows for one key: the listed values or, with `is_all_but`, every value except those. A
/// listed `None` stands for "the pod has no such label".
#[derive(Clone, Debug)]
struct AllowedValues {
    listed: Rc<BTreeSet<Option<SmolStr>>>,
    is_all_but: bool,
}

/// A set of pods: every pod that has an allowed value for each of these keys. Any other key may have any value.
#[derive(Clone, Debug, Default)]
pub struct PodBox(BTreeMap<LabelKey, AllowedValues>);

/// One pod that could exist, described by its own labels and the labels of its namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ExamplePod(BTreeMap<LabelKey, SmolStr>);

impl AllowedValues {
    fn of(term: Term) -> Self {
        let listed = match term.operator {
            Operator::In | Operator::NotIn => term.values.iter().map(|value| Some(value.into())).collect(),
            Operator::Exists | Operator::DoesNotExist => BTreeSet::from([None]),
        };
        Self {
            listed: listed.into(),
            is_all_but: matches!(term.operator, Operator::NotIn | Operator::Exists),
        }
    }

    fn contains(&self, value: &Option<SmolStr>) -> bool {
        self.listed.contains(value) != self.is_all_but
    }

    fn is_empty(&self) -> bool {
        !self.is_all_but && self.listed.is_empty()
    }

    fn complement(&self) -> Self {
        Self { listed: self.listed.clone(), is_all_but: !self.is_all_but }
    }

    fn intersection(&self, other: &Self) -> Self {
        // Iterate over a finite list if there is one, and over the shorter list if both are finite.
        let (shorter, longer) =
            if (self.is_all_but, self.listed.len()) <= (other.is_all_but, other.listed.len()) {
                (self, other)
            } else {
                (other, self)
            };
        let listed: BTreeSet<_> = if shorter.is_all_but {
            &*shorter.listed | &*longer.listed
        } else {
            shorter.listed.iter().filter(|value| longer.contains(value)).cloned().collect()
        };
        Self { listed: listed.into(), is_all_but: shorter.is_all_but }
    }

    /// Picks one allowed value. It prefers `None`, which means no label, to keep the example pod in a message
    /// short.
    fn example(&self) -> Option<SmolStr> {
        if !self.is_all_but {
            return self.listed.first().cloned().flatten();
        }
        let made_up = (1..).map(|length| Some("x".repeat(length).into()));
        [None, Some("other".into())].into_iter().chain(made_up).find(|value| self.contains(value)).flatten()
    }

    /// Splits a list of more than [`FEW_VALUES`] values into one set for each value.
    fn split_if_many(self) -> Vec<Self> {
        if self.is_all_but || self.listed.len() <= FEW_VALUES {
            return vec![self];
        }
        let single = |value: &Option<SmolStr>| Self {
            listed: BTreeSet::from([value.clone()]).into(),
            is_all_but: false,
        };
        self.listed.iter().map(single).collect()
    }
}

impl PodBox {
    /// Narrows the box to the pods that the selector matches.
    pub fn with_pod_labels(self, selector: &Selector) -> Self {
        selector
            .terms()
            .fold(self, |pods, term| pods.with(LabelKey::Pod(term.key.into()), &AllowedValues::of(term)))
    }

    /// Narrows the box to the pods in namespaces that the selector matches.
    pub fn with_namespace_labels(self, selector: &Selector) -> Self {
        let has_a_name = AllowedValues::of(Term::new(NAME_LABEL, Operator::Exists, &[]));
        let named = self.with(LabelKey::Namespace(NAME_LABEL.into()), &has_a_name);
        selector.terms().fold(named, |pods, term| {
            pods.with(LabelKey::Namespace(term.key.into()), &AllowedValues::of(term))
        })
    }

    pub fn in_namespace(self, name: &str) -> Self {
        let only = AllowedValues { listed: BTreeSet::from([Some(name.into())]).into(), is_all_but: false };
        self.with(LabelKey::Namespace(NAME_LABEL.into()), &only)
    }

    pub fn intersection(&self, other: &Self) -> Self {
        other.0.iter().fold(self.clone(), |pods, (key, values)| pods.with(key.clone(), values))
    }

    /// Narrows the box to the pods that have one of `values` for `key`.
    fn with(mut self, key: LabelKey, values: &AllowedValues) -> Self {
        let narrowed = self.0.get(&key).map_or_else(|| values.clone(), |own| own.intersection(values));
        self.0.insert(key, narrowed);
        self
    }

    /// Returns one pod of the box, or `None` if the box is empty, as it is for `app=a,app!=a`.
    pub fn example(&self) -> Option<ExamplePod> {
        let labels = self.0.iter().filter_map(|(key, values)| Some((key.clone(), values.example()?)));
        (!self.0.values().any(AllowedValues::is_empty)).then(|| ExamplePod(labels.collect()))
    }

    pub fn contains(&self, pod: &ExamplePod) -> bool {
        self.0.iter().all(|(key, values)| values.contains(&pod.0.get(key).cloned()))
    }

    /// The pods of this box that are not in `other`, as boxes that do not overlap.
    ///
    /// For each key of `other` in turn, the pods that have a value which `other` does not allow become one piece of
    /// the result. The remaining pods go on to the next key.
    pub fn minus(mut self, other: &Self) -> Vec<Self> {
        let mut pieces = Vec::new();
        for (key, allowed) in &other.0 {
            let outside = self
                .0
                .get(key)
                .map_or_else(|| allowed.complement(), |own| own.intersection(&allowed.complement()));
            if outside.is_empty() {
                continue;
            }
            for values in outside.split_if_many() {
                let mut piece = self.clone();
                piece.0.insert(key.clone(), values);
                pieces.push(piece);
            }
            self = self.with(key.clone(), allowed);
        }
        pieces
    }

    /// The keys for which a pod must have one of a finite list of values, as with `app in (web,shop)`. [`Boxes`]
    /// indexes a box under one of these keys.
    ///
    /// Of a namespace's labels only its name counts. The other labels are often unknown, so a lookup would miss the
    /// box.
    fn required(&self) -> impl Iterator<Item = (&LabelKey, &AllowedValues)> {
        self.0.iter().filter(|(key, values)| {
            let is_always_known =
                matches!(key, LabelKey::Pod(_)) || **key == LabelKey::Namespace(NAME_LABEL.into());
            is_always_known && !values.is_all_but && !values.listed.contains(&None)
        })
    }
}

impl ExamplePod {
    pub fn new(labels: &Labels, namespace: &str) -> Self {
        let own = labels.iter().map(|(key, value)| (LabelKey::Pod(key.into()), value.into()));
        Self(own.chain([(LabelKey::Namespace(NAME_LABEL.into()), namespace.into())]).collect())
    }

    pub fn namespace(&self) -> &str {
        self.0.get(&LabelKey::Namespace(NAME_LABEL.into())).map_or("", SmolStr::as_str)
    }
}

/// Describes the pod for a message, as in "a pod with app=web in namespace shop".
impl fmt::Display for ExamplePod {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut own, mut of_namespace) = (Vec::new(), Vec::new());
        for (key, value) in &self.0 {
            match key {
                LabelKey::Pod(key) => own.push(format!("{key}={value}")),
                LabelKey::Namespace(key) if key != NAME_LABEL => of_namespace.push(format!("{key}={value}")),
                LabelKey::Namespace(_) => {}
            }
        }
        write!(out, "a pod with {}", if own.is_empty() { "no labels".into() } else { own.join(",") })?;
        if !self.namespace().is_empty() {
            write!(out, " in namespace {}", self.namespace())?;
        }
        if !of_namespace.is_empty() {
            write!(out, ", which has {}", of_namespace.join(","))?;
        }
        Ok(())
    }
}

/// A list of boxes with an index, so that finding the boxes that contain a pod does not test every box. Each box is
/// indexed under the required label that the fewest other boxes share.
#[derive(Default)]
pub struct Boxes {
    all: Vec<PodBox>,
    by_label: IndexMap<(LabelKey, Option<SmolStr>), Vec<usize>>,
    /// The positions of the boxes that every lookup has to test: those that require no label, such as
    /// `app notin (web)`, or all the boxes if there are only a few.
    unfiled: Vec<usize>,
}

impl FromIterator<PodBox> for Boxes {
    fn from_iter<I: IntoIterator<Item = PodBox>>(boxes: I) -> Self {
        let all: Vec<_> = boxes.into_iter().collect();
        if all.len() <= FEW_VALUES {
            return Self { unfiled: (0..all.len()).collect(), all, ..Self::default() };
        }
        let mut uses = IndexMap::<_, usize>::new();
        for (key, values) in all.iter().flat_map(PodBox::required) {
            for value in values.listed.iter() {
                *uses.entry((key, value)).or_default() += 1;
            }
        }
        let mut filed = Self::default();
        for (position, pods) in all.iter().enumerate() {
            let rarest = pods.required().min_by_key(|(key, values)| {
                values.listed.iter().map(|value| uses[&(*key, value)]).sum::<usize>()
            });
            let Some((key, values)) = rarest else {
                filed.unfiled.push(position);
                continue;
            };
            for value in values.listed.iter() {
                filed.by_label.entry((key.clone(), value.clone())).or_default().push(position);
            }
        }
        Self { all, ..filed }
    }
}

impl Boxes {
    pub fn iter(&self) -> impl Iterator<Item = &PodBox> {
        self.all.iter()
    }

    /// The positions of the boxes that may contain the pod. Every box that does contain it is among them.
    pub fn near(&self, pod: &ExamplePod) -> impl Iterator<Item = usize> {
        let filed =
            pod.0.iter().filter_map(|(key, value)| self.by_label.get(&(key.clone(), Some(value.clone()))));
        filed.flatten().chain(&self.unfiled).copied()
    }

    /// Returns one box that contains the pod, if there is any.
    pub fn containing(&self, pod: &ExamplePod) -> Option<&PodBox> {
        self.near(pod).map(|position| &self.all[position]).find(|pods| pods.contains(pod))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::testing::{labels, selector};

    fn pods(text: &str) -> PodBox {
        PodBox::default().with_pod_labels(&selector(text))
    }

    #[test]
    fn a_difference_has_each_of_its_pods_in_exactly_one_piece() {
        let selectors = [
            "",
            "a=x",
            "a=x|y",
            "a!=x",
            "a",
            "!a",
            "a=x,b=x",
            "a!=y,!b",
            "a=x,a!=x",
            "a=1|2|3|4|5|6|7|8|9|x",
        ];
        for (one, other) in selectors.iter().flat_map(|one| selectors.map(|other| (one, other))) {
            let pieces = pods(one).minus(&pods(other));
            for pod in ["", "a=x", "a=y", "a=z", "a=5", "b=x", "a=x,b=x", "a=y,b=y"].map(labels) {
                let holders =
                    pieces.iter().filter(|piece| piece.contains(&ExamplePod::new(&pod, "shop"))).count();
                let is_left = selector(one).matches(&pod) && !selector(other).matches(&pod);
                assert_eq!(holders, usize::from(is_left), "{one} minus {other}, for {pod:?}");
            }
        }
    }

    #[test]
    fn an_example_has_only_the_labels_that_it_needs() {
        let example = pods("a=x,b!=x,c,c!=other").in_namespace("shop").example().unwrap();
        assert_eq!(example.to_string(), "a pod with a=x,c=x in namespace shop");
        assert_eq!(pods("a=x,!a").example(), None);
    }
}
