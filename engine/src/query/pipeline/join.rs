//! `$graphLookup`, and the values on which a document joins.

use cladedb_index::key::Collation;
use cladedb_index::{DocRef, Path, Result, ValueRef};
use smallvec::SmallVec;

use crate::query::expression::{Bindings, Context, Expression, get_bound_collation};
use crate::query::filter::Filter;
use crate::query::operand::{
    count_operand, document_operand, one_or_many, options, path_operand, required, string_operand,
};
use crate::query::path_trie::array_position;

#[derive(Clone, Debug)]
pub(crate) struct GraphLookup {
    pub from: String,
    pub into: Path,
    start_with: Expression,
    pub connect_from: Path,
    pub connect_to: Path,
    pub max_depth: u32,
    pub depth_field: Option<Path>,
    pub restriction: Option<Filter>,
    pub collation: Option<Collation>,
}

impl GraphLookup {
    pub(super) fn parse(operand: ValueRef<'_>, bindings: Bindings<'_>) -> Result<Self> {
        const STAGE: &str = "$graphLookup";
        const RESTRICTION: &str = "restrictSearchWithMatch";
        let names = [
            "from",
            "as",
            "startWith",
            "connectFromField",
            "connectToField",
            "maxDepth",
            "depthField",
            RESTRICTION,
        ];
        let [from, into, start_with, connect_from, connect_to, max_depth, depth_field, restriction] =
            options(STAGE, operand, names)?;
        let path = |name, value| path_operand(name, required(STAGE, name, value)?);
        let max_depth = max_depth.map_or(Ok(u64::MAX), |depth| count_operand("maxDepth", depth))?;
        let filter = |filter| Filter::parse_with(document_operand(RESTRICTION, filter)?, bindings);
        Ok(Self {
            from: string_operand("from", required(STAGE, "from", from)?)?.into(),
            into: path("as", into)?,
            start_with: Expression::parse(required(STAGE, "startWith", start_with)?, bindings)?,
            connect_from: path("connectFromField", connect_from)?,
            connect_to: path("connectToField", connect_to)?,
            max_depth: max_depth.try_into().unwrap_or(u32::MAX),
            depth_field: depth_field.map(|it| path_operand("depthField", it)).transpose()?,
            restriction: restriction.map(filter).transpose()?,
            collation: get_bound_collation(bindings)?,
        })
    }

    /// Lends the values from which the search for `document` starts.
    pub(crate) fn with_starts<R>(
        &self,
        document: DocRef<'_>,
        search: impl FnOnce(&[ValueRef<'_>]) -> Result<R>,
    ) -> Result<R> {
        let start = self.start_with.evaluate(&Context::new(document))?;
        search(&start.get().into_iter().flat_map(one_or_many).collect::<SmallVec<[_; 4]>>())
    }
}

/// Visits the values that a document offers to a join: those at `path`, through arrays, and the
/// elements of an array at its end.
pub(crate) fn for_each_join_value<'a>(
    document: DocRef<'a>,
    path: &Path,
    visit: &mut impl FnMut(ValueRef<'a>),
) {
    match path.is_dotted() {
        true => path
            .first_value(document)
            .into_iter()
            .for_each(|it| follow(it, path.parts().skip(1), visit)),
        false => path.first_value(document).into_iter().flat_map(one_or_many).for_each(visit),
    }
}

fn follow<'a, 'p>(
    value: ValueRef<'a>,
    parts: impl Iterator<Item = &'p [u8]> + Clone,
    visit: &mut impl FnMut(ValueRef<'a>),
) {
    let mut rest = parts.clone();
    let Some(part) = rest.next() else { return one_or_many(value).for_each(visit) };
    let inner = match (value.as_array(), array_position(part)) {
        (Some(mut elements), Some(position)) => elements.nth(position),
        (Some(elements), None) => {
            let documents = elements.filter(|element| element.as_document().is_some());
            return documents.for_each(|document| follow(document, parts.clone(), visit));
        }
        (None, _) => value.as_document().and_then(|document| document.get(part)),
    };
    inner.into_iter().for_each(|inner| follow(inner, rest.clone(), visit));
}
