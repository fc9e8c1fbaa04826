//! Against the real kustomize, Helm 3 and 4, and Kubernetes control plane:
//!
//! ```sh
//! eval "$(scripts/install-hosts)"
//! scripts/with-cluster cargo test -- --include-ignored
//! ```

mod audit;
mod common_labels;
mod dry_run;
mod helm;
mod helm_routes;
mod immutable;
mod kubectl;
mod kustomize;
mod live;
mod manual;
mod migrate;
mod patches;
mod pull_request;
mod rehearsal;
mod rig;
mod safety;
mod terminal;
#[cfg(feature = "webhook")]
mod webhook;
mod workflow;
