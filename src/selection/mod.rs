//! Which pods a selector picks, and how to keep that true when their labels change.
//!
//! The filter, `patches`, `migrate` and the webhook all [`translate`] a consumer here:
//!
//! 1. `rules` finds its running version, and `targets` the workloads that it is meant for.
//! 2. `candidates` guesses at selectors that could take its place.
//! 3. `translator` tries each on the pods that the manifests show, and `proof` on every other pod.
//! 4. `translation` takes the first that passes and keeps the running pods. Failing that, `peers` adds a peer.

mod boxes;
mod candidates;
mod index;
mod lost_pods;
mod overlap;
mod peers;
mod pod_set;
mod postings;
mod proof;
mod request;
mod rules;
mod targets;
#[cfg(test)]
mod testing;
mod translation;
mod translator;
mod uneditable;

pub use index::PodIndex;
pub use lost_pods::{Selected, cut_off_targets};
pub use overlap::{Overlap, Stages};
pub use peers::{AddedPeer, AddedPeers};
pub use pod_set::{Matcher, Phase, PodSet, PodSetId, PodSets};
pub use postings::ByLabels;
pub use proof::{OwnPods, Selection, Versions, prove};
pub use request::{ConsumerRequest, Context, HostServices, services_first};
pub use rules::{Rule as SelectorRule, without_positions};
pub use targets::{Evidence, Targets, with_open_keys};
pub use translation::{Change, Translated, Translation, Untargeted, translate};
pub use translator::{Objection, Rejected};
pub use uneditable::{Effect, Relabelling};
