//! Reads YAML the way Kubernetes does, and edits values in place so that every other byte stays the same.
//!
//! This module knows almost nothing about Kubernetes objects. The exception is that it can skip the `items` of a list
//! by their `kind`.

mod abridge;
mod builder;
mod cuts;
mod emit;
mod error;
mod json;
mod lenient;
mod location;
mod node;
mod parse;
mod path;
mod scalar;
mod skim;
mod sniff;
mod source;
mod splice;
mod split;
mod text;

pub use emit::{to_block, to_flow};
pub use error::{Cause, Error};
pub use location::Location;
pub use node::Node;
pub use parse::{Budget, Document};
pub use path::{Path, Step};
pub use scalar::plain_scalar;
pub use sniff::sole_value_among;
pub use source::{MAX_BYTES, Revision, Source, TooLarge};
pub use splice::splice;
pub use split::{documents, for_each_document};
