//! The parts of Kubernetes that selector-guard works with: objects, labels and selectors, and a table that says
//! where each kind keeps its selectors and its pod template.

mod applied;
pub mod calico;
mod consumer;
pub mod defaults;
pub mod difference;
pub mod digest;
mod form;
mod host;
mod kinds;
pub mod labels;
mod marks;
mod object;
mod origin;
mod pods;
mod record;
mod rule_id;
mod run_time;
mod scope;
mod selector;
mod table;
mod term;
#[cfg(test)]
pub mod testing;
pub mod volatile;

pub use applied::Applied;
pub use consumer::{Consumer, RunningSelector, Unreadable};
pub use digest::short_hash;
pub use form::Form;
pub use host::{Host, Program};
pub use kinds::{Kind, Kinds, Role};
pub use labels::Labels;
pub use marks::{HoldMark, PinMark};
pub use object::{IGNORE_ANNOTATION, Id, Object, group_of};
pub use origin::{Citation, Origin, Place};
pub use pods::{Pod, Pods};
pub use record::{Claim, Record};
pub use run_time::SetAtRunTime;
pub use scope::{NAME_LABEL, Scope};
pub use selector::{Operator, Requirement, Selector};
#[cfg(any(test, target_family = "wasm"))]
pub use table::PLACEMENT_TERMS;
pub use term::{Term, Values};
