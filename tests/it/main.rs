//! The command, tested as its users run it. Tests that need kustomize, Helm or a cluster are in
//! `hosts`, and are ignored unless asked for; `.ci/run` asks.

mod accept;
mod audit;
mod bad_input;
mod beyond_the_render;
mod bystanders;
mod check;
mod consumers;
mod custom_kinds;
mod examples;
mod files;
mod hazards;
#[cfg(all(feature = "cluster", unix))]
mod hosts;
mod immutable;
mod input_forms;
mod krm;
mod layers;
mod limits;
mod lock;
mod packaging;
mod patches;
mod peers;
mod pin;
mod policies;
mod promises;
mod reports;
mod rules;
mod safety;
mod secrets;
mod strip;
mod summary;
mod support;
