//! The aggregate of one numeric field over a subtree.

use bson::Bson;

use crate::document::borrowed::ValueRef;

/// The numbers that one field holds in a node and its descendants. Other values are ignored.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Rollup {
    /// How many of the nodes hold a number.
    pub count: u64,
    /// Their total, in the widest of their types, or in a wider one if it does not fit.
    pub sum: Bson,
    /// The least, if there is any.
    pub min: Option<Bson>,
    /// The greatest, if there is any.
    pub max: Option<Bson>,
}

impl Rollup {
    /// Parses the value of `{"$meta": "rollup"}`. Returns `None` if `value` has another form.
    pub(super) fn from_meta_value(value: ValueRef<'_>) -> Option<Self> {
        let fields = value.as_document()?;
        let get_field = |name| fields.get(name)?.to_bson().ok();
        let get_bound = |name| get_field(name).map(|bound| (bound != Bson::Null).then_some(bound));
        Some(Self {
            count: fields.get("count")?.as_i64()?.try_into().ok()?,
            sum: get_field("sum")?,
            min: get_bound("min")?,
            max: get_bound("max")?,
        })
    }
}
