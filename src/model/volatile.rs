//! Finds *volatile* labels in selectors: labels whose value the next release will change, such as `version=1.4.2`.
//!
//! A workload's selector is immutable, so a volatile label in it makes the next upgrade fail.

use super::{Object, Operator, Selector, labels};

/// The key and value of the selector's first term that requires a volatile label, if that is a hazard for `object`.
pub fn term_in<'s>(selector: &'s Selector, object: &Object) -> Option<(&'s str, &'s str)> {
    let single_values =
        selector.terms().filter(|term| term.operator == Operator::In && term.values.len() == 1);
    single_values
        .map(|term| (term.key, term.values[0].as_str()))
        .find(|(key, value)| is_hazard(object, key, value))
}

/// Whether this label is volatile, and someone should be warned about it in this object. There are two exceptions.
/// An object that is named after its version, such as `web-1-4-2`, is replaced by the next release and never
/// updated. An object that an operator controls is not for people to change.
pub fn is_hazard(object: &Object, key: &str, value: &str) -> bool {
    let is_named_after_it =
        || value.len() > 2 && object.id.name.replace('.', "-").contains(&value.replace('.', "-"));
    labels::is_volatile(key, value) && !is_named_after_it() && !object.is_an_operators()
}
