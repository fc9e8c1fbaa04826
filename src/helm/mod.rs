//! Everything that is particular to Helm.

pub mod final_newline;

pub mod post_render;

pub mod templates;
#[cfg(feature = "cluster")]
pub mod wrapper;
