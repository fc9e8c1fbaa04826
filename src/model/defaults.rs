//! Normalises values, so that a rendered object and the live copy of it compare equal.
//!
//! The API server fills in defaults such as `protocol: TCP`, drops empty fields, and rewrites `cpu: 0.5` as `500m`.

use serde_json::{Map, Value};

use super::labels;

/// Returns the value with its keys sorted, and without the fields that are empty or have their default value.
/// Quantities stay as they are written.
pub fn pruned(value: &Value) -> Value {
    match value {
        Value::Object(map) => {
            let entries = map.iter().map(|(key, value)| (key.clone(), pruned(value)));
            let mut kept: Map<_, _> = entries.filter(|(key, value)| !is_default(key, value, map)).collect();
            kept.sort_keys();
            kept.into()
        }
        Value::Array(items) => items.iter().map(pruned).collect(),
        scalar => scalar.clone(),
    }
}

/// As [`pruned`], and also converts every quantity to one unit, so that `1Gi` equals `1024Mi`.
pub fn canonical(value: &Value) -> Value {
    let mut canonical = pruned(value);
    convert_quantities(&mut canonical, false);
    canonical
}

/// Whether this field means the same as leaving it out. `siblings` is the mapping that the field is in.
fn is_default(key: &str, value: &Value, siblings: &Map<String, Value>) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        // Dropping `emptyDir: {}` is safe too, because a volume without a source defaults to an `emptyDir`.
        Value::Object(map) => map.is_empty(),
        Value::Bool(set) => {
            !set && ["readOnly", "hostNetwork", "hostPID", "hostIPC", "stdin", "stdinOnce", "tty"]
                .contains(&key)
        }
        Value::Number(number) => matches!(
            (key, number.as_u64()),
            ("terminationGracePeriodSeconds", Some(30))
                | ("defaultMode", Some(0o644))
                | ("expirationSeconds", Some(3600))
                | ("timeoutSeconds" | "successThreshold", Some(1))
                | ("periodSeconds", Some(10))
                | ("failureThreshold", Some(3))
                | ("initialDelaySeconds" | "divisor", Some(0))
        ),
        Value::String(text) => match (key, text.as_str()) {
            // An empty class name asks for no class, whereas leaving the field out asks for the default class.
            ("storageClassName" | "volumeAttributesClassName", _) => false,
            ("serviceAccount", _) => siblings.contains_key("serviceAccountName"),
            ("imagePullPolicy", policy) => policy == default_pull_policy(siblings.get("image")),
            ("path", "/") => siblings.contains_key("port"),
            (_, "")
            | ("volumeMode", "Filesystem")
            | ("dnsPolicy", "ClusterFirst")
            | ("schedulerName", "default-scheduler")
            | ("terminationMessagePath", "/dev/termination-log")
            | ("terminationMessagePolicy", "File")
            | ("protocol", "TCP")
            | ("scheme", "HTTP")
            | ("apiVersion", "v1")
            | ("divisor", "0") => true,
            _ => false,
        },
    }
}

/// The `imagePullPolicy` that the API server fills in for this image.
fn default_pull_policy(image: Option<&Value>) -> &'static str {
    let image = image.and_then(Value::as_str).unwrap_or_default();
    let (name, digest) = image.split_once('@').unzip();
    let tag = name.unwrap_or(image).rsplit('/').next().and_then(|last| Some(last.split_once(':')?.1));
    if tag == Some("latest") || (tag.is_none() && digest.is_none()) { "Always" } else { "IfNotPresent" }
}

/// Rewrites every quantity in the value in thousandths. `is_quantity` is true inside a field such as `requests`.
fn convert_quantities(value: &mut Value, is_quantity: bool) {
    match value {
        Value::Object(map) => {
            for (key, value) in map {
                convert_quantities(
                    value,
                    is_quantity || ["requests", "limits", "sizeLimit", "divisor"].contains(&key.as_str()),
                );
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| convert_quantities(item, is_quantity)),
        scalar if is_quantity => {
            if let Some(amount) = quantity(scalar) {
                *scalar = amount.to_string().into();
            }
        }
        _ => {}
    }
}

/// Parses a quantity such as `10Gi` into thousandths, so that sizes can be compared. Returns `None` if it is not a
/// quantity.
pub fn quantity(value: &Value) -> Option<u128> {
    thousandths(&labels::text_of(value)?)
}

/// A quantity in thousandths, rounded up as the API server does.
fn thousandths(quantity: &str) -> Option<u128> {
    let quantity = quantity.trim().trim_start_matches('+');
    let (number, suffix) = quantity.split_at(quantity.find(char::is_alphabetic).unwrap_or(quantity.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let position = |units: &[&str]| {
        units.iter().position(|unit| *unit == suffix).and_then(|index| i32::try_from(index).ok())
    };
    let (binary, decimal) = match (
        position(&["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]),
        position(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]),
    ) {
        (Some(power), _) => (power.unsigned_abs(), 0),
        (_, Some(power)) => (0, 3 * (power - 3)),
        _ => (0, suffix.strip_prefix(['e', 'E'])?.parse::<i8>().ok()?.into()),
    };
    let digits = format!("{whole}{fraction}").parse::<u128>().ok()?.checked_mul(1024_u128.pow(binary))?;
    let exponent = decimal + 3 - i32::try_from(fraction.len()).ok()?;
    let scale = 10_u128.checked_pow(exponent.unsigned_abs())?;
    if exponent < 0 { Some(digits.div_ceil(scale)) } else { digits.checked_mul(scale) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn quantities_compare_by_value() {
        for (one, other) in
            [("1Gi", "1024Mi"), ("1.5Gi", "1610612736"), ("1e3", "1k"), ("0.5", "500m"), ("1E", "1000P")]
        {
            assert!(
                thousandths(one).is_some() && thousandths(one) == thousandths(other),
                "{one} and {other}"
            );
        }
        assert_ne!(thousandths("1G"), thousandths("1Gi"));
        assert_eq!(thousandths("1e999"), None);
    }

    #[test]
    fn an_empty_storage_class_is_not_the_default_one() {
        assert_ne!(
            canonical(&json!({"storageClassName": ""})),
            canonical(&json!({"storageClassName": null}))
        );
    }
}
