//! Labels that the next release will change, such as a version, where that is a hazard.

use super::{Object, Operator, Selector, labels};

/// The first term that asks for such a label.
pub fn term_in<'s>(selector: &'s Selector, object: &Object) -> Option<(&'s str, &'s str)> {
    let single_values =
        selector.terms().filter(|term| term.operator == Operator::In && term.values.len() == 1);
    single_values
        .map(|term| (term.key, term.values[0].as_str()))
        .find(|(key, value)| is_hazard(object, key, value))
}

/// An object named after its version, such as `web-1-4-2`, is replaced by the next release and not updated.
/// An operator's object is not for people to change.
pub fn is_hazard(object: &Object, key: &str, value: &str) -> bool {
    let is_named_after_it =
        || value.len() > 2 && object.id.name.replace('.', "-").contains(&value.replace('.', "-"));
    labels::is_volatile(key, value) && !is_named_after_it() && !object.is_an_operators()
}
