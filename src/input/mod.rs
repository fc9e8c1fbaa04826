//! From text to objects and settings: streams, ResourceLists, the config, and kustomizations.

mod config;
mod contents;
pub mod foreign;
mod injected;
pub mod kustomization;
mod render;
mod resource_list;
mod stream;
pub mod typed;
mod unparsed;

pub use config::{API_VERSION, Config, Strip};
pub use contents::Slot;
pub use injected::{Injected, SourceObject};
pub use render::Render;
pub use resource_list::ResourceList;
pub use stream::Stream;
pub use unparsed::Unparsed;
