//! What an unquoted scalar means. Kubernetes reads YAML 1.1, so every hazard of that is here.

use serde_json::{Number, Value};
use smol_str::SmolStr;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scalar {
    pub text: SmolStr,
    /// Unquoted, so that its type depends on its text.
    pub is_typed: bool,
}

impl Scalar {
    /// As kubectl reads it.
    pub fn value(&self) -> Value {
        self.non_string().unwrap_or_else(|| Value::from(&*self.text))
    }

    pub fn as_str(&self) -> Option<&str> {
        self.non_string().is_none().then_some(&self.text)
    }

    /// JSON has only string keys, so `yes:` becomes `"true"` on the way to the server.
    pub fn into_key(self) -> SmolStr {
        self.non_string().map_or(self.text, |other| other.to_string().trim_end_matches(".0").into())
    }

    fn non_string(&self) -> Option<Value> {
        self.is_typed.then(|| non_string(&self.text))?
    }
}

/// What this text means when it has no quotes.
pub fn plain_scalar(text: &str) -> Value {
    non_string(text).unwrap_or_else(|| text.into())
}

fn non_string(text: &str) -> Option<Value> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            Some(true.into())
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            Some(false.into())
        }
        _ if text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) => {
            let digits = if text.starts_with('.') { text.to_owned() } else { text.replace('_', "") };
            integer(&digits).or_else(|| float(&digits)).map(Value::Number)
        }
        _ => None,
    }
}

fn integer(text: &str) -> Option<Number> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', _, ..] => (8, &unsigned[1..]),
        _ => (10, unsigned),
    };
    let magnitude = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    let sign = if text.starts_with('-') { -1 } else { 1 };
    Number::from_i128(sign * i128::from(magnitude))
}

/// Respelled as JSON, whose parser is linked in anyway; the standard library's would add its tables.
fn float(text: &str) -> Option<Number> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    let sign = if text.starts_with('-') { "-" } else { "" };
    let whole = Some(whole.trim_start_matches('0')).filter(|whole| !whole.is_empty()).unwrap_or("0");
    let is_number = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    let number: Number =
        is_number.then(|| format!("{sign}{whole}.{fraction}0e{exponent}").parse().ok())??;
    // Helm prints a million as `1e+06`, and Go's JSON sends that as 1000000.
    let integer = number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < 1e15);
    Some(integer.map_or(number, |float| (float as i64).into()))
}

/// Whether every YAML reader, 1.1 or 1.2, takes the text for this very string when it is unquoted.
pub fn is_safe_unquoted(text: &str) -> bool {
    // Asking for a letter first rules out numbers, dates and base 60, in all their dialects.
    text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '$' || first == '/')
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./$".contains(&byte))
        && non_string(&text.to_ascii_lowercase()).is_none()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn scalars_are_typed_as_in_yaml_1_1() {
        let read: Vec<_> = ["yes", "N", "~", "1_000", "010", "0x1f", "1e3", "08", "1.2.3", "-", "2024-01-01"]
            .into_iter()
            .map(|text| Scalar { text: text.into(), is_typed: true }.value())
            .collect();
        assert_eq!(json!(read), json!([true, false, null, 1000, 8, 31, 1000, 8, "1.2.3", "-", "2024-01-01"]));
    }

    #[test]
    fn lookalikes_are_never_left_unquoted() {
        for text in [
            "",
            "y",
            "No",
            "oN",
            "null",
            "~",
            "1.0",
            "1_000",
            "2024-01-01",
            "1:20",
            "=",
            "<<",
            "a: b",
            "a #b",
        ] {
            assert!(!is_safe_unquoted(text), "{text}");
        }
        assert!(is_safe_unquoted("app.kubernetes.io/name"));
    }
}
