//! Works out which pods a selector matches, and how to rewrite the selector when a repair changes those pods'
//! labels.
//!
//! Say a chart renames `app=web` to `app=shop`, and a pin keeps the Deployment's pods at `app=web`. The Service is
//! rendered with `app=shop`, so it has to be *translated* to `app=web`, or it would have no endpoints. The code
//! calls such a selector a *consumer*: any selector over pods other than a workload's own `spec.selector`. The
//! workloads that a consumer is meant to select are its *targets*.
//!
//! The filter, `patches`, `migrate` and the webhook all [`translate`] a consumer in the same steps:
//!
//! 1. `rules` finds the version of the consumer that is running, and `targets` finds its targets.
//! 2. `candidates` lists selectors that could replace the rendered selector.
//! 3. `translator` tests each candidate on the pods that the manifests show, and `proof` on every other pod that
//!    could exist.
//! 4. `translation` takes the first candidate that passes and still selects the running pods. If there is none and
//!    the consumer is a peer in a network policy, `peers` adds a second peer beside it. `siblings` tells what
//!    the other peers of its rule admit anyway.

mod boxes;
mod candidates;
mod index;
mod lost_pods;
mod overlap;
mod peer_list;
mod peers;
mod pod_set;
mod postings;
mod proof;
mod request;
mod rules;
mod siblings;
mod targets;
#[cfg(test)]
mod testing;
mod translation;
mod translator;
mod uneditable;

pub use index::PodIndex;
pub use lost_pods::{Selected, cut_off_targets};
pub use overlap::{Overlap, Stages};
pub use peer_list::PeerList;
pub use peers::{AddedPeer, AddedPeers};
pub use pod_set::{Matcher, Phase, PodSet, PodSetId, PodSets};
pub use postings::ByLabels;
pub use proof::{OwnPods, Selection, Versions, prove};
pub use request::{ConsumerRequest, Context, HostServices, services_first};
pub use rules::{SelectorRule, hand_over, without_positions};
pub use targets::{Evidence, Targets, with_open_keys};
pub use translation::{Change, Translated, Translation, Untargeted, translate};
pub use translator::{Objection, Rejected};
pub use uneditable::{Effect, Relabelling};
