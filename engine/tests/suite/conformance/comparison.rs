//! The rules by which a reply matches a recorded one.

use serde::Deserialize;
use serde_json::{Value, json};

use super::normal_form::{NormalForm, OrderFlags, normalize_value};
use super::ordered_json::Json;

const DUPLICATE_KEY_CODE: i32 = 11000;

#[derive(Deserialize)]
pub struct Step {
    pub command: Json,
    /// The fields of the reply that are compared.
    pub expect: Json,
    #[serde(flatten)]
    flags: OrderFlags,
}

impl Step {
    fn normalize_value(&self, value: &Json) -> NormalForm {
        normalize_value(value, &self.flags, "")
    }

    /// Compares the fields `names` that `expected` has. A duplicate key error must be expected.
    fn compare_fields<'a>(
        &self,
        names: impl IntoIterator<Item = &'a str>,
        expected: &Json,
        actual: &Json,
    ) -> Result<(), String> {
        for name in names {
            let [expected, actual] = [expected, actual]
                .map(|side| side.get_field(name).map(|it| self.normalize_value(it)));
            if expected.is_some() && expected != actual {
                return Err(format!("{name:?} differs"));
            }
        }
        let code = actual.get_field("code").map(|code| self.normalize_value(code));
        if expected.get_field("code").is_none()
            && code == Some(NormalForm::Finite(DUPLICATE_KEY_CODE.into()))
        {
            return Err("unexpected duplicate key error".into());
        }
        Ok(())
    }

    fn compare_results(&self, expected: &Json, actual: Option<&Json>) -> Result<(), String> {
        let actual = actual.and_then(Json::as_array).ok_or("the reply has no array of results")?;
        let [mut expected, mut actual] = [expected.as_array().unwrap(), actual]
            .map(|results| results.iter().map(|it| self.normalize_value(it)).collect::<Vec<_>>());
        let is_same_order = expected == actual;
        expected.sort();
        actual.sort();
        if expected != actual {
            Err("the results differ".into())
        } else if !is_same_order && !self.flags.unordered {
            Err("the order of the results differs".into())
        } else {
            Ok(())
        }
    }
}

fn get_array<'a>(reply: &'a Json, name: &str) -> &'a [Json] {
    reply.get_field(name).map_or(&[], |array| array.as_array().unwrap())
}

/// Returns the first difference between `reply` and `step.expect` as an error.
pub fn compare_reply(step: &Step, reply: &Json) -> Result<(), String> {
    step.compare_fields(["ok", "code", "n", "nModified", "value"], &step.expect, reply)?;
    for name in ["writeErrors", "upserted"] {
        let (expected, actual) = (get_array(&step.expect, name), get_array(reply, name));
        if expected.len() != actual.len() {
            return Err(format!("the length of {name:?} differs"));
        }
        for (expected, actual) in expected.iter().zip(actual) {
            let names = expected.get_fields().iter().map(|field| field.0.as_str());
            step.compare_fields(names, expected, actual).map_err(|it| format!("{name}: {it}"))?;
        }
    }
    for path in ["cursor.firstBatch", "values", "rows"] {
        let [expected, actual] =
            [&step.expect, reply].map(|side| path.split('.').try_fold(side, Json::get_field));
        if let Some(expected) = expected {
            step.compare_results(expected, actual)?;
        }
    }
    Ok(())
}

fn is_match(expected: &Value, actual: impl ToString, mut step: Value) -> bool {
    step["command"] = json!({});
    step["expect"] = expected.clone();
    let actual = serde_json::from_str(&actual.to_string()).unwrap();
    compare_reply(&serde_json::from_value(step).unwrap(), &actual).is_ok()
}

#[test]
fn checker_compares_numbers_by_exact_value() {
    for (expected, actual, is_equal) in [
        (json!(1), json!({ "$numberDecimal": "1.00" }), true),
        (json!({ "$numberDouble": "NaN" }), json!({ "$numberDecimal": "NaN" }), true),
        (json!(0.1), json!({ "$numberDecimal": "0.1" }), false),
        (json!(9007199254740992.0), json!({ "$numberLong": "9007199254740993" }), false),
        (json!(1), json!(true), false),
    ] {
        let (expected, actual) = (json!({ "n": expected }), json!({ "n": actual }));
        assert_eq!(is_match(&expected, &actual, json!({})), is_equal, "{expected} and {actual}");
    }
}

#[test]
fn checker_ignores_order_only_with_flag() {
    let expected = json!({ "values": [{ "a": [1, 2], "b": 3 }, 4] });
    for (values, flags) in [
        (r#"[4, { "a": [1, 2], "b": 3 }]"#, json!({ "unordered": true })),
        (r#"[{ "a": [2, 1], "b": 3 }, 4]"#, json!({ "unorderedFields": ["a"] })),
        (r#"[{ "b": 3, "a": [1, 2] }, 4]"#, json!({ "anyFieldOrder": true })),
    ] {
        let actual = format!(r#"{{ "values": {values} }}"#);
        assert!(!is_match(&expected, &actual, json!({})), "{actual}");
        assert!(is_match(&expected, &actual, flags), "{actual}");
    }
}

#[test]
fn checker_rejects_missing_fields_and_unexpected_errors() {
    for (expected, actual) in [
        (json!({ "value": null }), json!({})),
        (json!({ "rows": [] }), json!({})),
        (json!({ "rows": [1] }), json!({ "rows": [1, 1] })),
        (json!({ "ok": 0 }), json!({ "ok": 0, "code": 11000 })),
        (json!({ "ok": 1 }), json!({ "ok": 1, "writeErrors": [{ "index": 0 }] })),
        (json!({ "writeErrors": [{}] }), json!({ "writeErrors": [{ "code": 11000 }] })),
        (json!({ "upserted": [{ "index": 0 }] }), json!({ "upserted": [{ "index": 1 }] })),
    ] {
        assert!(!is_match(&expected, &actual, json!({ "unordered": true })), "{actual}");
    }
}
