//! The parsed definition of a tree index, and the fields that it reads from a document.

use bson::Bson;
use bson::spec::ElementType;

use super::euler_tour::EulerTour;
use super::layout::{MAX_ROLLUP_FIELDS, NUMBER_BYTES, RecordLayout};
use super::order::SiblingOrder;
use super::summary::RollupNumber;
use crate::contract::context::ReadContext;
use crate::contract::definition::Definition;
use crate::document::borrowed::{DocRef, ValueRef};
use crate::document::path::Path;
use crate::error::{Error, Result};

/// What becomes of the children of a deleted node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnDelete {
    /// The transaction fails, unless it also deletes or moves them.
    #[default]
    Refuse,
    /// They are deleted too, with all their descendants.
    Cascade,
    /// They go to their nearest surviving ancestor, or become roots if there is none.
    Adopt,
    /// They become roots.
    Detach,
}

impl OnDelete {
    /// The value of the `onDelete` option.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Refuse => "refuse",
            Self::Cascade => "cascade",
            Self::Adopt => "adopt",
            Self::Detach => "detach",
        }
    }
}

/// A tree index. [`nodes`](Self::nodes) answers questions about its rows.
#[derive(Debug)]
pub struct TreeIndex {
    pub(super) id: Path,
    pub(super) parent: Path,
    pub(super) order: SiblingOrder,
    pub(super) rollups: Vec<Path>,
    pub(super) on_delete: OnDelete,
    pub(super) shape: RecordLayout,
}

impl TreeIndex {
    pub(super) fn parse(definition: &Definition<'_>) -> Result<Self> {
        definition.allow_options(&["orderBy", "collation", "rollup", "onDelete"])?;
        let option = |name| definition.document().get(name);
        let field = |value: &Bson, problem| {
            Path::parse(value.as_str().ok_or_else(|| definition.invalid(problem))?)
        };
        let [parent] = definition.paths("tree")?;
        if parent.is_id() {
            return Err(definition.invalid("_id cannot also hold the parent"));
        }
        let order = SiblingOrder::parse(definition)?;
        let problem = "rollup must be an array of field names";
        let rollups = match option("rollup") {
            None => Vec::new(),
            Some(Bson::Array(names)) if names.len() > MAX_ROLLUP_FIELDS => {
                let limit = format!("rollup takes at most {MAX_ROLLUP_FIELDS} fields");
                return Err(definition.invalid(limit));
            }
            Some(Bson::Array(names)) => {
                names.iter().map(|name| field(name, problem)).collect::<Result<_>>()?
            }
            Some(_) => return Err(definition.invalid(problem)),
        };
        let policies = [OnDelete::Refuse, OnDelete::Cascade, OnDelete::Adopt, OnDelete::Detach];
        let on_delete = option("onDelete").map_or(Ok(OnDelete::Refuse), |value| {
            let policy =
                policies.into_iter().find(|policy| value.as_str() == Some(policy.as_str()));
            policy.ok_or_else(|| {
                definition.invalid("onDelete must be refuse, cascade, adopt or detach")
            })
        })?;
        let shape = RecordLayout::new(rollups.len());
        Ok(Self { id: Path::id(), parent, order, rollups, on_delete, shape })
    }

    /// The field that holds the parent's `_id`.
    pub fn parent_field(&self) -> &Path {
        &self.parent
    }

    /// The order of siblings.
    #[inline]
    pub fn get_order(&self) -> &SiblingOrder {
        &self.order
    }

    #[inline]
    pub(super) fn tour<'a>(&'a self, context: ReadContext<'a>) -> EulerTour<'a> {
        EulerTour::new(context, &self.shape)
    }

    /// The id of a document's parent, unless it is a root.
    #[inline(always)]
    pub(super) fn parent_id<'d>(&self, document: DocRef<'d>) -> Option<ValueRef<'d>> {
        self.parent.get(document).filter(|value| !value.is_null())
    }

    /// Refuses a parent that no `_id` can equal.
    pub(super) fn check_parent_id(&self, document: DocRef<'_>) -> Result<()> {
        use ElementType::{Array, RegularExpression, Undefined};
        match self.parent_id(document) {
            Some(value)
                if matches!(value.element_type(), Array | RegularExpression | Undefined) =>
            {
                let (field, id) = (&self.parent, id_of(document));
                let hint = if value.is_array() { "; for several, use a closure index" } else { "" };
                Err(Error::InvalidDocument(format!(
                    "{field} of {id} must be null or the _id of one parent, not {value}{hint}"
                )))
            }
            _ => Ok(()),
        }
    }

    /// A document's roll-up values, as a node's record holds them.
    #[inline]
    pub(super) fn values(&self, document: DocRef<'_>) -> Values {
        let mut values = Values::new();
        self.append_values(document, |value| values.extend_from_slice(value));
        values
    }

    #[inline(always)]
    pub(super) fn append_values(
        &self,
        document: DocRef<'_>,
        mut append: impl FnMut(&[u8; NUMBER_BYTES]),
    ) {
        for path in &self.rollups {
            append(&RollupNumber::of(path.get(document)).encode());
        }
    }
}

type Values = smallvec::SmallVec<[u8; 32]>;

#[inline(always)]
pub(super) fn id_of(document: DocRef<'_>) -> ValueRef<'_> {
    document.id().unwrap_or(ValueRef::NULL)
}
