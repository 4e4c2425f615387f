//! The index kinds that this process knows.

use std::sync::Arc;

use bson::Document;
use cladedb_index::closure::ClosureKind;
use cladedb_index::interval::IntervalKind;
use cladedb_index::ordered::OrderedKind;
use cladedb_index::prefix::PrefixKind;
use cladedb_index::tree::TreeKind;
use cladedb_index::view::ViewKind;
use cladedb_index::{Definition, Index, IndexKind, Result, Value};

/// The kind of an index whose key holds only directions.
pub(super) const ORDERED: &str = "ordered";

// The options of a stored definition that are the engine's, and not the kind's.
const CLUSTERED: &str = "clustered";
pub(crate) const EXPIRE_AFTER_SECONDS: &str = "expireAfterSeconds";

#[derive(Clone)]
pub(crate) struct Kinds(Vec<Arc<dyn IndexKind>>);

impl Kinds {
    pub fn built_in() -> Self {
        Self(vec![
            Arc::new(OrderedKind),
            Arc::new(PrefixKind),
            Arc::new(IntervalKind),
            Arc::new(TreeKind),
            Arc::new(ClosureKind),
            Arc::new(ViewKind),
            #[cfg(feature = "text")]
            Arc::new(cladedb_index::text::TextKind),
        ])
    }

    /// Adds a kind, in place of any other of its name.
    pub fn register(&mut self, kind: Arc<dyn IndexKind>) {
        self.0.retain(|known| known.name() != kind.name());
        self.0.push(kind);
    }

    pub fn get(&self, name: &str) -> Option<&dyn IndexKind> {
        self.0.iter().map(Arc::as_ref).find(|kind| kind.name() == name)
    }

    pub fn names(&self) -> Vec<&str> {
        self.0.iter().map(|kind| kind.name()).collect()
    }
}

/// Has `kind` parse a definition.
pub(crate) fn open_index(
    kind: &dyn IndexKind,
    name: &str,
    definition: &Document,
) -> Result<Box<dyn Index>> {
    let mut options = definition.clone();
    options.remove(CLUSTERED);
    if parse_expiry_seconds(name, kind.name(), definition)?.is_some() {
        options.remove(EXPIRE_AFTER_SECONDS);
    }
    let of_kind = Definition::new(name, &options).with_filters(crate::query::compile_predicate);
    let implementation = kind.open(&of_kind)?;
    if is_clustered(name, definition)? && implementation.cluster(&[]).is_none() {
        return Err(of_kind.invalid(format!("a {} index cannot be clustered", kind.name())));
    }
    Ok(implementation)
}

/// Whether a definition asks for bulk loads to store the documents in its order.
pub(super) fn is_clustered(name: &str, definition: &Document) -> Result<bool> {
    Definition::new(name, definition).flag(CLUSTERED)
}

/// Returns the `expireAfterSeconds` of an ordered index. To another kind it is an ordinary option.
pub(super) fn parse_expiry_seconds(
    name: &str,
    kind: &str,
    definition: &Document,
) -> Result<Option<u32>> {
    let Some(value) = definition.get(EXPIRE_AFTER_SECONDS).filter(|_| kind == ORDERED) else {
        return Ok(None);
    };
    let definition = Definition::new(name, definition);
    if !matches!(&definition.fields()?[..], [(path, _)] if !path.is_id()) {
        let problem = format!("{EXPIRE_AFTER_SECONDS} needs a key of one field other than _id");
        return Err(definition.invalid(problem));
    }
    let seconds = Value::from_bson(value)?.as_ref().as_whole().and_then(|it| it.try_into().ok());
    seconds.map(Some).ok_or_else(|| {
        definition.invalid(format!(
            "{EXPIRE_AFTER_SECONDS} must be a whole number from 0 to {}, not {value}",
            u32::MAX
        ))
    })
}
