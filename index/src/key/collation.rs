//! Collations: language-sensitive comparison of strings, at any depth within a value.
//!
//! Invariant: [`Collation::compare`] orders two values as their [keys](Collation::encode) and their
//! [sort values](Collation::to_sort_value) do. Field names always compare by code point.

use std::cell::Cell;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use bson::spec::ElementType;

use super::collator::{Collator, CollatorSettings};
use super::encode::encode;
use crate::document::borrowed::{DocRef, ValueRef};
use crate::document::builder::DocBuilder;
use crate::document::compare::TypeOrder;
use crate::document::limits::MAX_WRAPPED_NESTING;
use crate::document::option_reader::OptionReader;
use crate::document::owned::Value;
use crate::error::{Error, Result};

const OPTIONS: [&str; 10] = [
    "locale",
    "strength",
    "caseLevel",
    "caseFirst",
    "numericOrdering",
    "alternate",
    "maxVariable",
    "backwards",
    "normalization",
    "version",
];

/// A parsed `collation` document. Two are equal if their locales and effective options are.
#[derive(Clone)]
pub struct Collation(Arc<SharedState>);

struct SharedState {
    collator: Collator,
    version: OnceLock<String>,
}

impl Collation {
    /// Parses MongoDB's `collation` document. The locale `simple` and the empty document mean
    /// comparison by code point, and give `None`.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidArgument`] for an invalid option, or without the cargo feature `collation`.
    pub fn parse(value: ValueRef<'_>) -> Result<Option<Self>> {
        // A query parses its collation several times, and a program seldom has more than one.
        thread_local!(static LAST_PARSED: Cell<Option<(Value, Option<Collation>)>> = const { Cell::new(None) });
        let last_parsed = LAST_PARSED.try_with(Cell::take).ok().flatten();
        let (option, collation) = match last_parsed {
            Some(last_parsed) if last_parsed.0.as_ref().is_identical(value) => last_parsed,
            _ => (value.into(), Self::parse_uncached(value)?),
        };
        _ = LAST_PARSED.try_with(|cell| cell.set(Some((option, collation.clone()))));
        Ok(collation)
    }

    fn parse_uncached(value: ValueRef<'_>) -> Result<Option<Self>> {
        let fields = value.as_document().ok_or_else(|| {
            Error::InvalidArgument(format!(
                "collation must be a document such as {{\"locale\": \"en\"}}, not {value}"
            ))
        })?;
        if fields.is_empty() {
            return Ok(None);
        }
        let reader = OptionReader { subject: "collation", fields };
        reader.check_names(&OPTIONS, &[])?;
        let read_flag = |name| reader.read_option(name, "true or false", ValueRef::as_bool);
        let read_choice = |name, choices: &[&'static str]| {
            let find = |value: ValueRef<'_>| {
                choices.iter().copied().find(|choice| value.as_str() == Some(choice))
            };
            reader.read_option(name, &choices.join(" or "), find)
        };
        let locale = reader.read_option("locale", "a string", ValueRef::as_str)?;
        let locale = locale.ok_or_else(|| reader.make_error("\"locale\" is required"))?;
        if locale == "simple" {
            return match fields.iter().nth(1) {
                Some(_) => Err(reader.make_error("the locale \"simple\" takes no other option")),
                None => Ok(None),
            };
        }
        // Text is always normalized, and `version` describes the server that wrote a dump.
        read_flag("normalization")?;
        let settings = CollatorSettings {
            locale,
            strength: reader.read_option("strength", "from 1 to 5", |value| {
                value.as_whole().filter(|strength| (1..=5).contains(strength))
            })?,
            case_level: read_flag("caseLevel")?,
            case_first: read_choice("caseFirst", &["upper", "lower", "off"])?,
            numeric_ordering: read_flag("numericOrdering")?,
            alternate: read_choice("alternate", &["non-ignorable", "shifted"])?,
            max_variable: read_choice("maxVariable", &["punct", "space"])?,
            backwards: read_flag("backwards")?,
        };
        let collator = Collator::new(&settings).map_err(|problem| reader.make_error(problem))?;
        Ok(Some(Self(Arc::new(SharedState { collator, version: OnceLock::new() }))))
    }

    /// Whether a collation can affect a comparison with `value`.
    pub fn applies_to(value: ValueRef<'_>) -> bool {
        matches!(value.bracket(), TypeOrder::String | TypeOrder::Document | TypeOrder::Array)
    }

    /// Orders two values, as [`ValueRef::compare`] does apart from strings.
    pub fn compare(&self, left: ValueRef<'_>, right: ValueRef<'_>) -> Ordering {
        match (left.bracket(), right.bracket()) {
            (TypeOrder::String, TypeOrder::String) => self.compare_text(left.text(), right.text()),
            (TypeOrder::Document, TypeOrder::Document) | (TypeOrder::Array, TypeOrder::Array) => {
                self.to_sort_value(left).cmp(&self.to_sort_value(right))
            }
            _ => left.compare(right),
        }
    }

    /// Orders two values under `collation`, or by code point if it is `None`.
    #[inline(always)]
    pub fn compare_with(
        collation: Option<&Self>,
        left: ValueRef<'_>,
        right: ValueRef<'_>,
    ) -> Ordering {
        match collation {
            None => left.compare(right),
            Some(collation) => collation.compare(left, right),
        }
    }

    /// Orders two UTF-8 strings.
    pub fn compare_text(&self, left: &[u8], right: &[u8]) -> Ordering {
        self.0.collator.compare(left, right)
    }

    /// Whether two parts of strings are equal. Digits compare one by one even with
    /// `numericOrdering`, because a part may end in the middle of a number.
    pub(crate) fn are_substrings_equal(&self, left: &[u8], right: &[u8]) -> bool {
        self.0.collator.compare_without_numbers(left, right).is_eq()
    }

    /// Appends the key of a value. It cannot be decoded to the original strings.
    pub fn encode(&self, value: ValueRef<'_>, out: &mut Vec<u8>) {
        encode(self.to_sort_value(value).as_ref(), out);
    }

    /// Appends the key of a value under `collation`, or its plain key if that is `None`.
    #[inline(always)]
    pub fn encode_with(collation: Option<&Self>, value: ValueRef<'_>, out: &mut Vec<u8>) {
        match collation {
            None => encode(value, out),
            Some(collation) => collation.encode(value, out),
        }
    }

    /// Returns `value` with each string replaced by its sort key, so that plain comparison and
    /// plain keys follow the collation. The sort keys are not UTF-8, so never store the result.
    pub fn to_sort_value(&self, value: ValueRef<'_>) -> Value {
        self.replace_strings(value, MAX_WRAPPED_NESTING)
    }

    fn replace_strings(&self, value: ValueRef<'_>, remaining_levels: usize) -> Value {
        let mut builder = match value.bracket() {
            TypeOrder::String => {
                let sort_key = self.0.collator.make_sort_key(value.text());
                return Value::text(ElementType::String, &sort_key);
            }
            TypeOrder::Document if remaining_levels > 0 => DocBuilder::new(),
            TypeOrder::Array if remaining_levels > 0 => DocBuilder::new_array(),
            _ => return value.into(),
        };
        for (name, field) in DocRef::stored(value.payload()) {
            builder.append(name, self.replace_strings(field, remaining_levels - 1).as_ref());
        }
        builder.finish_value()
    }

    /// Identifies the collator's algorithm and data. An index built under another is rebuilt.
    ///
    /// ICU4X has no version at run time, so this is an FNV-1a hash of the sort keys of a fixed
    /// sample of text. A change of the Unicode or CLDR data renumbers weights throughout it.
    pub fn get_version(&self) -> &str {
        self.0.version.get_or_init(|| {
            let code_points = (0..0x600).chain((0x600..0x2_0000).step_by(97));
            let mut sample: String = code_points.filter_map(char::from_u32).collect();
            sample
                .push_str("aa ch cs dz dzs gy ij lj ll ly nj ny rr ss sz th ty zs 007 1234567890");
            let sort_key = self.0.collator.make_sort_key(sample.as_bytes());
            let hash = sort_key.iter().fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
                (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3)
            });
            format!("icu4x-{hash:016x}")
        })
    }

    /// The locale and the effective options, as text that equal collations share.
    pub fn get_description(&self) -> &str {
        self.0.collator.get_description()
    }
}

impl PartialEq for Collation {
    fn eq(&self, other: &Self) -> bool {
        self.get_description() == other.get_description()
    }
}

impl Eq for Collation {}

impl Hash for Collation {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.get_description().hash(state);
    }
}

impl fmt::Debug for Collation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.get_description())
    }
}
