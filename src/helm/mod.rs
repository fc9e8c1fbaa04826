//! Everything that is particular to Helm.

pub mod final_newline;

pub mod post_render;

#[cfg(feature = "cluster")]
mod rehearsal;
pub mod templates;
#[cfg(feature = "cluster")]
pub mod wrapper;
