//! Offers one node's children in sibling order or its reverse, within a range of the first order field.

use std::cmp::Ordering;

use smallvec::SmallVec;

use super::definition::TreeIndex;
use super::reader::Nodes;
use super::sibling_range::SiblingStream;
use super::{auxiliary_tables, unresolved_parents};
use crate::contract::context::ReadContext;
use crate::contract::offer::{Comparison, Offer, Request, Test};
use crate::document::borrowed::{DocRef, ValueRef};
use crate::document::compare::TypeOrder;
use crate::error::Result;
use crate::key::Collation;
use crate::storage::Direction::{Ascending, Descending};
use crate::storage::rows::RowIdStream;
use crate::storage::{Direction, RowId};

/// A range with up to this many children is listed while planning.
const SAMPLE_SIZE: usize = 64;

/// A condition on the first order field, which a contiguous range of siblings meets.
struct FieldBound<'q> {
    condition: usize,
    /// `None` for an equality.
    comparison: Option<Comparison>,
    operand: ValueRef<'q>,
}

impl FieldBound<'_> {
    /// Whether `value` sorts before all the values that pass (`Less`), passes, or sorts after them.
    fn locate_value(&self, value: ValueRef<'_>, collation: Option<&Collation>) -> Ordering {
        let order = Collation::compare_with(collation, value, self.operand);
        let passes = self.comparison.is_some_and(|comparison| {
            value.bracket() == self.operand.bracket()
                && !value.is_nan()
                && order.is_gt() == comparison.is_lower_bound()
        });
        match self.comparison {
            Some(it) if order.is_eq() && !it.is_inclusive() => match it.is_lower_bound() {
                true => Ordering::Less,
                false => Ordering::Greater,
            },
            _ if passes => Ordering::Equal,
            _ => order,
        }
    }
}

/// The children of one node, or the roots.
#[derive(Clone, Copy)]
struct SortedChildren<'a> {
    nodes: Nodes<'a>,
    parent: Option<RowId>,
}

/// Returns an offer if the request fixes the parent, and the sibling order helps with its sort or
/// with another condition.
pub(super) fn make_offer<'a>(
    index: &'a TreeIndex,
    context: ReadContext<'a>,
    request: &Request<'_>,
) -> Result<Option<Offer<'a>>> {
    let (fields, collation) = (index.order.get_fields(), index.order.get_collation());
    let request = &request.for_collation(collation);
    let has_condition = fields.first().is_some_and(|it| request.tests_on(&it.0).next().is_some());
    let has_order = !request.order().is_empty() || request.get_depth_first_order().is_some();
    if !(has_condition || has_order || collation.is_some()) {
        return Ok(None);
    }
    let Some((parent_condition, children)) = find_children(index, context, request)? else {
        return Ok(None);
    };
    let is_usable =
        (has_condition || !request.order().is_empty()) && !children.has_order_arrays()?;
    let bounds = if is_usable { children.collect_bounds(request)? } else { SmallVec::new() };
    let (sorted_fields, direction, is_total) = match request.get_depth_first_order() {
        Some(direction) => (1, direction, true),
        None if is_usable => {
            let is_first_fixed = bounds.iter().any(|bound| bound.comparison.is_none());
            children.match_order(request, is_first_fixed)?
        }
        None => (0, Ascending, false),
    };
    let is_parent_collated =
        matches!(request.conditions()[parent_condition].test, Test::Collated(..));
    if sorted_fields == 0 && bounds.is_empty() && !is_parent_collated {
        return Ok(None);
    }
    let offer = children.offer_range(&bounds, direction)?.settles(parent_condition);
    let offer = bounds.iter().fold(offer, |offer, bound| offer.settles(bound.condition));
    Ok(Some(offer.sorted_by(sorted_fields).with_ties_ascending(is_total).described(
        request,
        || {
            let range = if bounds.is_empty() { "" } else { "a range of " };
            let suffix = if direction == Descending { ", backward" } else { "" };
            format!("{range}the children in the tree{suffix}")
        },
    )))
}

/// The position of an equality on the parent field that selects one node's children, and those.
fn find_children<'a>(
    index: &'a TreeIndex,
    context: ReadContext<'a>,
    request: &Request<'_>,
) -> Result<Option<(usize, SortedChildren<'a>)>> {
    // A filter follows a dotted path through arrays, and matches a node by an unresolved parent id.
    if index.parent.is_dotted() || !unresolved_parents::is_idle(context)? {
        return Ok(None);
    }
    for (condition, test) in request.tests_on(&index.parent) {
        let parent = match test {
            Test::Equals(id) if id.is_null() => Some(None),
            Test::Equals(id) => context.row_of(*id)?.map(Some),
            Test::Collated(collation, test)
                if let (true, Test::Equals(id)) =
                    (index.order.get_collation() == Some(collation), &**test) =>
            {
                auxiliary_tables::find_only_equal_id(context, collation, *id)?.map(Some)
            }
            _ => None,
        };
        if let Some(parent) = parent {
            return Ok(Some((condition, SortedChildren { nodes: index.nodes(context), parent })));
        }
    }
    Ok(None)
}

impl<'a> SortedChildren<'a> {
    fn get_first_value<'d>(self, document: DocRef<'d>) -> ValueRef<'d> {
        let first_field = self.nodes.index().order.get_fields().first();
        first_field.and_then(|(path, _)| path.get(document)).unwrap_or(ValueRef::NULL)
    }

    /// Returns the first child for which `locate` of its first order value, which ascends with that
    /// value, is not before the range, or with `is_end` is after it.
    fn find_boundary(
        self,
        is_end: bool,
        locate: impl Fn(ValueRef<'_>) -> Ordering,
    ) -> Result<Option<RowId>> {
        let is_reversed = matches!(self.nodes.index().order.get_fields(), [(_, Descending), ..]);
        let is_past = |document: DocRef<'_>| {
            let order = locate(self.get_first_value(document));
            let order = if is_reversed { order.reverse() } else { order };
            if is_end { order.is_gt() } else { order.is_ge() }
        };
        match self.nodes.first_child(self.parent, Ascending)? {
            Some(row) if !is_past(self.nodes.document(row)?) => {
                self.nodes.find_first_child(self.parent, is_past)
            }
            first_child => Ok(first_child),
        }
    }

    /// Whether some child's first order value is of this type.
    fn has_type(self, type_order: TypeOrder) -> Result<bool> {
        let row = self.find_boundary(false, |value| value.bracket().cmp(&type_order))?;
        let document = row.map(|row| self.nodes.document(row)).transpose()?;
        Ok(document.is_some_and(|it| self.get_first_value(it).bracket() == type_order))
    }

    /// Whether an order field may lead to an array, which a query sorts and filters by its elements.
    fn has_order_arrays(self) -> Result<bool> {
        let order = &self.nodes.index().order;
        match order.get_fields() {
            [] => Ok(false),
            _ if order.tracks_arrays => auxiliary_tables::has_order_arrays(self.nodes.tour.context),
            [(path, _)] if !path.is_dotted() => self.has_type(TypeOrder::Array),
            _ => Ok(true),
        }
    }

    fn collect_bounds<'q>(self, request: &Request<'q>) -> Result<SmallVec<[FieldBound<'q>; 2]>> {
        use TypeOrder::{Array, MaxKey, MinKey, Null, Undefined};
        let (order, mut bounds) = (&self.nodes.index().order, SmallVec::new());
        let Some((path, _)) = order.get_fields().first() else { return Ok(bounds) };
        for (condition, test) in request.tests_on(path) {
            let (comparison, operand) = match test.for_collation(order.get_collation()) {
                Some(Test::Equals(operand)) => (None, *operand),
                Some(Test::Compares(comparison, operand)) => (Some(*comparison), *operand),
                Some(Test::ComparesEither(comparison, [text, date])) => {
                    match (self.has_type(text.bracket())?, self.has_type(date.bracket())?) {
                        (true, true) => continue,
                        (has_text, _) => (Some(*comparison), if has_text { *text } else { *date }),
                    }
                }
                _ => continue,
            };
            // These operands also match values of other types.
            if !matches!(operand.bracket(), Array | Null | Undefined | MinKey | MaxKey)
                && !operand.is_nan()
            {
                bounds.push(FieldBound { condition, comparison, operand });
            }
        }
        Ok(bounds)
    }

    /// Returns how many fields of the requested order the siblings follow, in which direction, and
    /// whether those fields leave no ties.
    fn match_order(
        self,
        request: &Request<'_>,
        is_first_fixed: bool,
    ) -> Result<(usize, Direction, bool)> {
        let index = self.nodes.index();
        let fields = index.order.get_fields().iter().map(|(path, direction)| (path, *direction));
        // Under a collation, a query compares string ids by it, and the siblings do not.
        let has_collated_ids = index.order.get_collation().is_some()
            && auxiliary_tables::has_collated_ids(self.nodes.tour.context)?;
        let id_field = (!has_collated_ids).then_some((&index.id, Ascending));
        let mut fields = fields.chain(id_field).peekable();
        fields.next_if(|(path, _)| {
            is_first_fixed && request.order().first().is_none_or(|it| it.0 != *path)
        });
        let mut is_forward = None;
        let matched = fields.zip(request.order()).take_while(|(own, requested)| {
            let agrees = own.1 == requested.1;
            own.0 == requested.0 && *is_forward.get_or_insert(agrees) == agrees
        });
        let field_count = matched.count();
        let is_total =
            id_field.is_some() && request.order()[..field_count].iter().any(|it| it.0.is_id());
        Ok((field_count, if is_forward == Some(false) { Descending } else { Ascending }, is_total))
    }

    fn offer_range(self, bounds: &[FieldBound<'_>], direction: Direction) -> Result<Offer<'a>> {
        let (nodes, collation) = (self.nodes, self.nodes.index().order.get_collation());
        let get_position = |row| nodes.tour.place(row).map(|(position, _)| position);
        let ends = nodes
            .first_child(self.parent, Ascending)?
            .zip(nodes.first_child(self.parent, Descending)?);
        let Some((mut first, mut last)) = ends else { return Ok(Offer::known(Vec::new())) };
        for bound in bounds {
            let locate = |value: ValueRef<'_>| bound.locate_value(value, collation);
            let start = self.find_boundary(false, locate)?;
            let end = nodes.find_child_before(self.parent, self.find_boundary(true, locate)?)?;
            let Some((start, end)) = start.zip(end) else { return Ok(Offer::known(Vec::new())) };
            let lower = (get_position(first)?, first).max((get_position(start)?, start));
            let upper = (get_position(last)?, last).min((get_position(end)?, end));
            if lower > upper {
                return Ok(Offer::known(Vec::new()));
            }
            (first, last) = (lower.1, upper.1);
        }
        let (first, last) = if direction == Ascending { (first, last) } else { (last, first) };
        let open_stream = move || SiblingStream::new(nodes.tour, first, Some(last), direction);
        let mut sample = Vec::with_capacity(SAMPLE_SIZE);
        open_stream()?.fill(&mut sample, SAMPLE_SIZE)?;
        let Some(&last_sampled) = sample.last().filter(|row| **row != last) else {
            return Ok(Offer::known(sample));
        };
        let start = get_position(first)?;
        let sampled_span = get_position(last_sampled)?.abs_diff(start) + 1;
        let row_count =
            (get_position(last)?.abs_diff(start) + 1) * SAMPLE_SIZE as u64 / sampled_span;
        Ok(Offer::new(row_count, move || Ok(Box::new(open_stream()?))))
    }
}
