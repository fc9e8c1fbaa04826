//! Everything that is particular to Helm.

pub mod deletions;
pub mod final_newline;
pub mod hooks;
pub mod post_render;
pub mod process;
pub mod stored;
pub mod templates;
#[cfg(feature = "cluster")]
pub mod wrapper;
