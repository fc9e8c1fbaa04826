//! Support for Helm: the `selector-guard helm ...` wrapper, its rehearsal of an upgrade, and workarounds for the
//! ways in which Helm changes a render when a post-renderer is used.

pub mod final_newline;
pub mod post_render;
#[cfg(feature = "cluster")]
mod rehearsal;
pub mod templates;
#[cfg(feature = "cluster")]
pub mod wrapper;
