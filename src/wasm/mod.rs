//! The functions that the WebAssembly build exports.
//!
//! The crate is compiled into two modules, so that a browser does not have to download the command line. With the
//! `node-command` feature only `command` is exported, and without it only `library`. The linker drops the unused
//! half.

pub mod command;
pub mod library;
