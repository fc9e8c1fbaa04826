//! Deserializes selector-guard's own files, the config and lock files, into typed structs. An error names the field
//! and the line of the mistake. The fields of a kustomization are read in the same way.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_path_to_error::Segment;
use serde_yaml::Value;

use crate::model::Origin;
use crate::problem::{Error, Result, nearest};
use crate::yaml::{Location, Path, Step};

/// Deserializes a parsed node. The node may be a whole file, or a part of one such as a ResourceList's
/// `functionConfig`.
pub fn read<T: DeserializeOwned>(origin: &Origin) -> Result<T> {
    let locate = |path: &Path| origin.locate(path);
    let parsed = serde_yaml::from_str::<Value>(&origin.as_yaml())
        .and_then(|mut value| value.apply_merge().map(|()| value));
    deserialize(parsed.map_err(|error| Error::new(error.to_string()).at(locate(&Path::default())))?, locate)
}

/// Deserializes a value that has no YAML text of its own, such as a spec that was assembled from a ConfigMap's
/// entries. `locate` finds the place in the input that an error at a given path should point to.
pub fn from_value<T: DeserializeOwned>(
    value: &serde_json::Value,
    locate: impl Fn(&Path) -> Option<Location>,
) -> Result<T> {
    deserialize(serde_yaml::to_value(value).map_err(|error| Error::new(error.to_string()))?, locate)
}

/// Deserializes a boolean, and also accepts `yes`, `no`, `on` and `off`. Kubernetes tools read those as booleans
/// (YAML 1.1), but `serde_yaml` reads them as strings.
pub fn yaml_1_1_bool<'de, D: Deserializer<'de>, T: From<bool>>(
    deserializer: D,
) -> std::result::Result<T, D::Error> {
    let value = Value::deserialize(deserializer)?;
    let flag = value.as_bool().or_else(|| crate::yaml::plain_scalar(value.as_str()?).as_bool());
    flag.map(T::from).ok_or_else(|| serde::de::Error::custom("expected true or false"))
}

fn deserialize<T: DeserializeOwned>(
    mut value: Value,
    locate: impl Fn(&Path) -> Option<Location>,
) -> Result<T> {
    drop_blank_fields(&mut value);
    serde_path_to_error::deserialize(value).map_err(|mistake| {
        let step = |segment: &Segment| match segment {
            Segment::Seq { index } => Some(Step::Index(*index)),
            Segment::Map { key } => Some(Step::Key(key.into())),
            _ => None,
        };
        let path = Path(mistake.path().iter().filter_map(step).collect());
        let error = in_plain_words(&mistake.inner().to_string());
        let message = if path.0.is_empty() { error.message } else { format!("{path}: {}", error.message) };
        Error { message, ..error }.at(locate(&path))
    })
}

/// Removes every field whose value is null, so that `spec:` with nothing under it means the same as no `spec`.
fn drop_blank_fields(value: &mut Value) {
    match value {
        Value::Mapping(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(drop_blank_fields);
        }
        Value::Sequence(items) => items.iter_mut().for_each(drop_blank_fields),
        _ => {}
    }
}

/// Rewrites one of serde's error messages for a user. For example, "unknown field `pin`, expected one of `pins`,
/// `live`" becomes "unknown field `pin`; did you mean `pins`?".
fn in_plain_words(message: &str) -> Error {
    let Some((found, expected)) = message.rsplit_once(", expected ") else { return Error::new(message) };
    if found.starts_with("unknown ") {
        let given = found.split('`').nth(1).unwrap_or_default();
        let known: Vec<_> = expected.split('`').skip(1).step_by(2).collect();
        let nearest = nearest(given, known.iter().copied()).unwrap_or_default();
        return Error::new(format!(
            "{}; did you mean `{nearest}`?",
            found.replace("unknown variant", "unknown name")
        ))
        .with_help(format!("the valid names here are: {}", known.join(", ")));
    }
    // serde's message quotes the value that it found. That part is dropped, because the value could be a secret.
    Error::new(match expected {
        "a string" => "expected a string; a number or a word such as `true` needs quotes".into(),
        "a sequence" => "expected a list".into(),
        _ if expected == "a map" || expected.starts_with("struct ") => "expected a mapping".into(),
        _ => format!("expected {expected}"),
    })
}
