//! A query in its unparsed and parsed forms, which the typed API and the commands share.

use cladedb_index::key::Collation;
use cladedb_index::{DocRef, Error, Result, Value, ValueRef};

use super::expression::{bind_collation, get_bound_collation};
use super::filter::Filter;
use super::projection::{Projection, ProjectionDialect};
use super::sort::Sort;

/// What to find.
#[derive(Clone, Debug, Default)]
pub(crate) struct Query {
    pub filter: Filter,
    pub sort: Option<Sort>,
    pub projection: Option<Box<Projection>>,
    pub skip: u64,
    /// `Some(0)` finds nothing.
    pub limit: Option<u64>,
    pub hint: Option<Hint>,
    /// The collation, which the filter, the sort and the projection already follow.
    pub collation: Option<Collation>,
}

impl Query {
    pub fn new(filter: Filter) -> Self {
        Self { filter, ..Self::default() }
    }

    /// The number of matches after which the query ends.
    pub fn get_row_limit(&self) -> Option<u64> {
        self.limit.map(|limit| limit.saturating_add(self.skip))
    }
}

/// Overrides the planner's choice.
#[derive(Clone, Debug)]
pub(crate) enum Hint {
    /// `{"$natural": 1}`: a full scan.
    Scan,
    /// An index by its name, or by its `key` as a document.
    Index(Box<Value>),
    /// `{"$plan": n}`: one of all the plans, counted from 0, however poor it is.
    Plan(u64),
}

impl Hint {
    pub fn parse(hint: ValueRef<'_>) -> Result<Self> {
        let mut fields = hint.as_document().into_iter().flatten();
        let number = |value: ValueRef<'_>| value.as_whole();
        match (fields.next(), fields.next()) {
            (Some((b"$natural", order)), None) if matches!(number(order), Some(1 | -1)) => {
                Ok(Self::Scan)
            }
            (Some((b"$plan", plan)), None) if number(plan) >= Some(0) => {
                Ok(Self::Plan(number(plan).map_or(0, i64::unsigned_abs)))
            }
            (Some((name, _)), _) if !name.starts_with(b"$") => {
                Ok(Self::Index(Box::new(hint.into())))
            }
            _ if hint.as_str().is_some() => Ok(Self::Index(Box::new(hint.into()))),
            _ => Err(Error::InvalidArgument(format!(
                "hint needs an index's name, its key or {{\"$natural\": 1}}, not {hint}"
            ))),
        }
    }
}

/// The parts of a query, unparsed. They are the only input of [`parse`](Self::parse), and the plan
/// cache derives its key from them.
#[derive(Clone, Copy, Default)]
pub(crate) struct QuerySpec<'a> {
    pub filter: Option<DocRef<'a>>,
    pub sort: Option<DocRef<'a>>,
    pub projection: Option<DocRef<'a>>,
    pub hint: Option<ValueRef<'a>>,
    pub collation: Option<ValueRef<'a>>,
    pub skip: u64,
    pub limit: Option<u64>,
}

impl QuerySpec<'_> {
    /// As in MongoDB, an empty document stands for a part that is not given.
    #[inline(always)]
    pub fn parse(self) -> Result<Query> {
        let [sort, projection] =
            [self.sort, self.projection].map(|it| it.filter(|it| !it.is_empty()));
        let hint = self.hint.filter(|hint| !hint.as_document().is_some_and(DocRef::is_empty));
        let bindings = &bind_collation(self.collation)?;
        let collation = get_bound_collation(bindings)?;
        let parse_projection = |it| Projection::parse_as(ProjectionDialect::Find, it, bindings);
        Ok(Query {
            filter: Filter::parse_with(self.filter.unwrap_or(DocRef::EMPTY), bindings)?,
            sort: sort.map(Sort::parse).transpose()?.map(|it| it.with_collation(collation.clone())),
            projection: projection.map(parse_projection).transpose()?.map(Box::new),
            skip: self.skip,
            limit: self.limit,
            hint: hint.map(Hint::parse).transpose()?,
            collation,
        })
    }
}
