//! Decides whether an unquoted scalar is a string, a number, a boolean or null.
//!
//! Kubernetes tools read YAML 1.1, in which `yes` and `on` are booleans and `010` is the number 8.

use serde_json::{Number, Value};
use smol_str::SmolStr;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scalar {
    pub text: SmolStr,
    /// True if the scalar is unquoted or has a tag such as `!!int`. Its text then decides its type. Otherwise the
    /// scalar is always a string.
    pub is_typed: bool,
}

impl Scalar {
    /// Returns the value that kubectl reads for this scalar.
    pub fn value(&self) -> Value {
        self.non_string().unwrap_or_else(|| Value::from(&*self.text))
    }

    pub fn as_str(&self) -> Option<&str> {
        self.non_string().is_none().then_some(&self.text)
    }

    /// Returns the string that this scalar becomes as a mapping key. JSON has only string keys, so the key `yes`
    /// reaches the API server as `"true"`.
    pub fn into_key(self) -> SmolStr {
        self.non_string().map_or(self.text, |other| other.to_string().trim_end_matches(".0").into())
    }

    fn non_string(&self) -> Option<Value> {
        if self.is_typed { non_string(&self.text) } else { None }
    }
}

/// Returns the value of `text` as an unquoted YAML 1.1 scalar. For example, `yes` gives `true`.
pub fn plain_scalar(text: &str) -> Value {
    non_string(text).unwrap_or_else(|| text.into())
}

/// Returns the null, boolean or number that unquoted `text` stands for, or `None` if the text is a string.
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
    // `from_str_radix` accepts a leading `+`, but `0x+1` is not a number.
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = u64::from_str_radix(digits, radix).ok()?;
    let sign = if text.starts_with('-') { -1 } else { 1 };
    Number::from_i128(sign * i128::from(magnitude))
}

/// Parses a YAML float such as `.5` or `1e3`. The text is rewritten in JSON syntax and given to `serde_json`, which
/// is linked in anyway. The standard library's float parser would add its lookup tables to the binary.
fn float(text: &str) -> Option<Number> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    let sign = if text.starts_with('-') { "-" } else { "" };
    let whole = Some(whole.trim_start_matches('0')).filter(|whole| !whole.is_empty()).unwrap_or("0");
    let is_number = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    if !is_number {
        return None;
    }
    let number: Number = format!("{sign}{whole}.{fraction}0e{exponent}").parse().ok()?;
    // A whole number becomes an integer. Helm prints a million as `1e+06`, and Go's JSON encoder sends that to the
    // API server as 1000000.
    let integer = number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < 1e15);
    Some(integer.map_or(number, |float| (float as i64).into()))
}

/// Whether `text` can be written without quotes, and still be read as the same string by every YAML 1.1 or 1.2
/// reader.
pub fn is_safe_unquoted(text: &str) -> bool {
    // The first character must be a letter, `$` or `/`. That rules out every form of number and date, including
    // base-60 numbers such as `1:20`.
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
