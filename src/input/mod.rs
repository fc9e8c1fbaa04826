//! Turns input text into Kubernetes objects and settings. It reads streams of manifests, the ResourceList of a KRM
//! function, the config, and kustomizations.

mod accept;
mod config;
pub mod diagnosis;
mod injected;
pub mod kustomization;
mod objects;
pub mod own_files;
mod render;
mod resource_list;
mod rewrite;
mod stream;
mod unparsed_objects;

pub use accept::Accept;
pub use config::{API_VERSION, Config, Level, Spec, Strip};
pub use injected::{Injected, SourceObject};
pub use objects::Slot;
pub use render::{HELM_4_MARK, Render, has_helms_marks};
pub use resource_list::ResourceList;
pub use stream::Stream;
pub use unparsed_objects::Wanted;
