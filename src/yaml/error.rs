//! The errors for a YAML document that cannot be read or edited.

use super::builder::{MAX_ALIASED_VALUES, MAX_DEPTH, MAX_VALUES};

#[derive(Debug)]
pub struct Error {
    /// Where the error is, as a byte offset from the start of the stream.
    pub offset: usize,
    pub cause: Cause,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    #[error("invalid YAML: {0}")]
    Syntax(String),
    #[error("a key must be a string, not a mapping or a list")]
    ComplexKey,
    #[error("`<<` can only merge a mapping or a list of mappings")]
    BadMerge,
    #[error("an alias refers to a node that contains it")]
    AliasCycle,
    #[error("nesting is deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("this document has more than the limit of {MAX_VALUES} values")]
    TooManyValues,
    #[error("YAML aliases expand past the limit of {MAX_ALIASED_VALUES} values")]
    TooManyAliases,
    #[error("this document cannot be edited without changing something else in it")]
    Unverified,
}

impl Cause {
    pub fn at(self, offset: usize) -> Error {
        Error { offset, cause: self }
    }
}
