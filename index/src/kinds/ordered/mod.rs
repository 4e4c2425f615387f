//! The ordered index: one field or several, each ascending or descending, multikey over arrays,
//! and optionally unique, sparse or partial.
//!
//! | Table | Key before the row |
//! |---|---|
//! | entries | the key of each field in turn, inverted where it descends |
//! | shapes | a field's number, and a depth at which the document has an array on its path |
//! | faults | nothing: the document can have no keys, so a build fails, and no offer is made |
//!
//! Since the shapes follow the documents, an index stops being multikey when its last array goes.

mod commit_check;
pub(super) mod definition;
mod offers;
mod shape;
mod tuples;

use bson::{Bson, Document};

use self::commit_check::CommitCheckedIndex;
use self::definition::{ENTRIES, FAULTS, IndexedField, OrderedIndex, SHAPES, TABLES};
use crate::contract::change::Change;
use crate::contract::context::ReadContext;
use crate::contract::definition::Definition;
use crate::contract::index::{Index, IndexKind};
use crate::contract::offer::{Offer, Request};
use crate::document::borrowed::{DocRef, ValueRef};
use crate::error::{Error, Result};
use crate::storage::{Direction, RowId, trailing_row};
use crate::support::keyed::keys::Keys;
use crate::support::keyed::{Keyed, KeyedIndex};

const MAX_FIELDS: usize = 32;

/// The kind of `{"key": {"a": 1, "b": -1}}`, with the options `unique`, `checkAtCommit`,
/// `sparse`, `partialFilterExpression` and `collation`.
#[derive(Clone, Copy, Debug, Default)]
pub struct OrderedKind;

impl IndexKind for OrderedKind {
    fn name(&self) -> &str {
        "ordered"
    }

    fn version(&self) -> &str {
        "1"
    }

    fn open(&self, definition: &Definition<'_>) -> Result<Box<dyn Index>> {
        definition.allow_options(&[
            "unique",
            "checkAtCommit",
            "sparse",
            "partialFilterExpression",
            "collation",
        ])?;
        let mut fields = Vec::new();
        for (path, value) in definition.fields()? {
            let sign = value.as_f64().or(value.as_i32().map(f64::from));
            let direction = match sign.or(value.as_i64().map(|sign| sign as f64)) {
                Some(sign) if sign > 0.0 => Direction::Ascending,
                Some(sign) if sign < 0.0 => Direction::Descending,
                _ => return Err(definition.invalid(format!("{path} must be 1 or -1, not {value}"))),
            };
            fields.push(IndexedField::new(path, direction));
        }
        if fields.len() > MAX_FIELDS {
            return Err(definition.invalid(format!("a key can have at most {MAX_FIELDS} fields")));
        }
        let (is_unique, is_sparse) = (definition.flag("unique")?, definition.flag("sparse")?);
        let partial = match definition.document().get("partialFilterExpression") {
            None => None,
            Some(Bson::Document(filter)) if !is_sparse => Some(definition.predicate(filter)?),
            Some(Bson::Document(_)) => {
                return Err(definition.invalid("give sparse or partialFilterExpression, not both"));
            }
            Some(_) => return Err(definition.invalid("partialFilterExpression must be a filter")),
        };
        let checks_at_commit = definition.flag("checkAtCommit")?;
        if checks_at_commit && !is_unique {
            return Err(definition.invalid("checkAtCommit needs \"unique\": true"));
        }
        let (name, collation) = (definition.name().into(), definition.get_collation()?);
        let is_unique = is_unique && !checks_at_commit;
        let index = Keyed(OrderedIndex { name, fields, is_unique, is_sparse, partial, collation });
        Ok(if checks_at_commit { Box::new(CommitCheckedIndex(index)) } else { Box::new(index) })
    }
}

impl OrderedIndex {
    /// Refuses a document that cannot have keys, or whose key another row of a unique index has.
    fn check(&self, context: ReadContext<'_>, row: RowId, document: DocRef<'_>) -> Result<()> {
        if self.is_unique {
            return self.check_unique(context, row, document);
        }
        self.for_each_tuple(document, |_| {})
    }

    /// Rejects a document that has a key of another row.
    fn check_unique(
        &self,
        context: ReadContext<'_>,
        row: RowId,
        document: DocRef<'_>,
    ) -> Result<()> {
        let mut key = Vec::new();
        let mut outcome = Ok(());
        self.for_each_tuple(document, |tuple| {
            if outcome.is_ok() {
                key.clear();
                self.encode(tuple, &mut key);
                outcome = match is_taken(context, &key, row) {
                    Ok(true) => self.duplicate(tuple),
                    other => other.map(drop),
                };
            }
        })?;
        outcome
    }

    /// Rejects tables in which two rows have the same key.
    fn check_all_unique(&self, context: ReadContext<'_>) -> Result<()> {
        let mut entries = context.tree(ENTRIES).with_prefix(&[])?;
        let mut previous = Vec::new();
        while let Some((entry, _)) = entries.next()? {
            let key = &entry[..entry.len().saturating_sub(size_of::<RowId>())];
            if key == previous {
                let row = trailing_row(entry)?;
                self.check_unique(context, row, context.document(row)?)?;
            }
            key.clone_into(&mut previous);
        }
        Ok(())
    }

    fn duplicate(&self, tuple: &[Option<ValueRef<'_>>]) -> Result<()> {
        let mut key = Document::new();
        for (field, value) in self.fields.iter().zip(tuple) {
            key.insert(field.path.as_str(), value.unwrap_or(ValueRef::NULL).to_bson()?);
        }
        Err(Error::DuplicateKey { index: self.name.clone(), key: Box::new(key.into()) })
    }
}

fn is_taken(context: ReadContext<'_>, key: &[u8], row: RowId) -> Result<bool> {
    let mut holders = context.tree(ENTRIES).range(key, None, Direction::Ascending)?;
    while let Some((entry, _)) = holders.next()?.filter(|(entry, _)| entry.starts_with(key)) {
        if trailing_row(entry)? != row {
            return Ok(true);
        }
    }
    Ok(false)
}

impl KeyedIndex for OrderedIndex {
    fn table_count(&self) -> u32 {
        TABLES
    }

    fn keys(&self, table: u32, document: DocRef<'_>, keys: &mut Keys) {
        if (table == FAULTS && !self.can_fault()) || !self.covers(document) {
            return;
        }
        if table == SHAPES {
            return shape::mark(self, document, keys);
        }
        let outcome = self.for_each_tuple(document, |tuple| {
            if table == ENTRIES {
                keys.add_with(|bytes| self.encode(tuple, bytes));
            }
        });
        if table == FAULTS && outcome.is_err() {
            keys.add(&[]);
        }
    }

    fn keeps_keys(&self, old: DocRef<'_>, new: DocRef<'_>) -> bool {
        self.fields.iter().all(|field| field.path.starts_alike_in(old, new))
            && self.covers(old) == self.covers(new)
    }

    fn offers<'a>(
        &'a self,
        context: ReadContext<'a>,
        request: &Request<'_>,
    ) -> Result<Vec<Offer<'a>>> {
        offers::make(self, context, request)
    }

    fn enforces_constraint(&self) -> bool {
        self.is_unique
    }

    fn admit(&self, context: ReadContext<'_>, change: &Change<'_>) -> Result<()> {
        match change.new.filter(|_| self.is_unique || self.can_fault()) {
            Some(new) if change.old.is_some_and(|old| self.keeps_keys(old, new)) => Ok(()),
            Some(new) if self.covers(new) => self.check(context, change.row, new),
            _ => Ok(()),
        }
    }

    fn admit_all(&self, context: ReadContext<'_>) -> Result<()> {
        if let Some((entry, _)) = context.tree(FAULTS).with_prefix(&[])?.next()? {
            let row = trailing_row(entry)?;
            self.check(context, row, context.document(row)?)?;
        }
        if self.is_unique { self.check_all_unique(context) } else { Ok(()) }
    }
}
