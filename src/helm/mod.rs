//! Everything that is particular to Helm.

pub mod post_render;
pub mod process;
pub mod stored;
#[cfg(feature = "cluster")]
pub mod wrapper;
