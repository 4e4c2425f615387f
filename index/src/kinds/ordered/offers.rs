//! Turns a request into scans of an ordered index.
//!
//! Two conditions narrow one scan only if one key must meet both. Where different elements of an
//! array could meet them, as with `$all`, each gets a scan of its own, and the planner intersects.

use smallvec::SmallVec;

use super::definition::{ENTRIES, FAULTS, OrderedIndex};
use crate::contract::context::ReadContext;
use crate::contract::offer::{MAX_CONDITIONS, Offer, Request, Test};
use crate::document::borrowed::ValueRef;
use crate::document::compare::TypeOrder;
use crate::document::owned::Value;
use crate::error::Result;
use crate::key::{self, Collation};
use crate::storage::Direction;
use crate::support::bounds::{Bounds, describe};
use crate::support::keyed::KeyedIndex;
use crate::support::keyed::ranges::Ranges;
use crate::support::keyed::scan::{FilterDecision, Scan};
use crate::support::keyed::ties::{PrefixTies, TieKey};
use crate::support::multikey_paths::MultikeyPaths;

/// Past this size, the combinations of several `$in` lists are filtered rather than sought.
const MAX_RANGE_BYTES: usize = 16 << 20;

/// A test of one of the index's fields.
struct Term<'q> {
    condition: usize,
    field: usize,
    test: &'q Test<'q>,
    /// Within `$elemMatch`, the number of parts in the path of its array.
    element_depth: Option<usize>,
}

impl<'q> Term<'q> {
    /// The operand of an equality that one key answers: not null, and no array.
    fn plain_value(&self) -> Option<ValueRef<'q>> {
        let Test::Equals(value) = *self.test else { return None };
        (!matches!(value.bracket(), TypeOrder::Null | TypeOrder::Undefined | TypeOrder::Array))
            .then_some(value)
    }
}

/// A scan, and each term that narrows it with whether it does so exactly.
struct ScanCandidate<'a> {
    scan: Scan<'a>,
    chosen: SmallVec<[(usize, bool); 4]>,
    direction: Direction,
}

struct Offering<'a, 'r, 'q> {
    index: &'a OrderedIndex,
    context: ReadContext<'a>,
    request: &'r Request<'q>,
    terms: SmallVec<[Term<'q>; 4]>,
    shapes: SmallVec<[MultikeyPaths; 4]>,
    /// A bit for each term that a scan left out because it clashed with another.
    clashed: u64,
    /// A bit for each term that some scan has taken.
    taken: u64,
}

pub(super) fn make<'a>(
    index: &'a OrderedIndex,
    context: ReadContext<'a>,
    request: &Request<'_>,
) -> Result<Vec<Offer<'a>>> {
    let request = &request.for_collation(index.collation.as_ref());
    let terms = find_terms(index, request);
    let sorts_by_lead = request.order().iter().any(|(path, _)| **path == index.fields[0].path);
    let is_wanted = match &index.partial {
        Some(filter) => filter.is_implied_by(request),
        None => sorts_by_lead || terms.first().is_some_and(|term| term.field == 0),
    };
    if !is_wanted || (index.can_fault() && !context.tree(FAULTS).is_empty()?) {
        return Ok(Vec::new());
    }

    let is_lookup = index.fields.len() == 1 && !terms.is_empty() && !sorts_by_lead;
    if is_lookup && terms.iter().all(|term| term.plain_value().is_some()) {
        return look_up(index, context, request, &terms);
    }

    let shapes = index.shapes(context)?;
    let mut offering = Offering { index, context, request, terms, shapes, clashed: 0, taken: 0 };
    let first = offering.scan(None);
    if offering.clashed == 0 {
        return first.map_or(Ok(Vec::new()), |only| Ok(vec![offering.offer(only)?]));
    }
    let mut candidates = Vec::from_iter(first);
    for term in 0..offering.terms.len() {
        if (offering.clashed & !offering.taken) >> term & 1 == 1 {
            candidates.extend(offering.scan(Some(term)));
        }
    }
    // To test a few documents costs less than to count the other scans.
    for at in 0..candidates.len() {
        if candidates[at].scan.probe_range(request)? {
            return Ok(vec![offering.offer(candidates.swap_remove(at))?]);
        }
    }
    candidates.into_iter().map(|candidate| offering.offer(candidate)).collect()
}

/// Offers one key for each term, as keywords need. That holds whatever shapes the field has.
fn look_up<'a>(
    index: &'a OrderedIndex,
    context: ReadContext<'a>,
    request: &Request<'_>,
    terms: &[Term<'_>],
) -> Result<Vec<Offer<'a>>> {
    let offer = |term: &Term<'_>, scan: Scan<'a>| {
        let offer = scan.offer(request)?.serves(term.condition, term.element_depth.is_none());
        let test = [(&index.fields[0].path, term.test)];
        Ok(offer.described(request, || describe(test.into_iter(), Direction::Ascending)))
    };
    let mut long_scans = Vec::new();
    for term in terms {
        let mut ranges = Ranges::new();
        ranges.key_with(|bytes| index.encode(&[term.plain_value()], bytes));
        let mut scan = Scan::new(context.tree(ENTRIES), ranges)
            .serving(usize::from(term.element_depth.is_none()), 0);
        // To test a few documents costs less than to count the other scans.
        if terms.len() == 1 || scan.probe_range(request)? {
            return Ok(vec![offer(term, scan)?]);
        }
        long_scans.push(scan);
    }
    terms.iter().zip(long_scans).map(|(term, scan)| offer(term, scan)).collect()
}

/// The terms in the order of their fields.
fn find_terms<'q>(index: &OrderedIndex, request: &Request<'q>) -> SmallVec<[Term<'q>; 4]> {
    let (mut terms, collation) = (SmallVec::new(), index.collation.as_ref());
    for (field, spec) in index.fields.iter().enumerate() {
        for (condition, outer) in request.conditions().iter().enumerate() {
            let rest = match spec.path.as_bytes().strip_prefix(outer.path.as_bytes()) {
                Some(rest @ [] | [b'.', rest @ ..]) => rest,
                _ => continue,
            };
            match &outer.test {
                Test::Element(inner) if !spec.is_positional => {
                    let element_depth = Some(outer.path.split('.').count());
                    let on_field = inner.iter().filter(|inner| inner.path.as_bytes() == rest);
                    let tests = on_field.filter_map(|inner| inner.test.for_collation(collation));
                    terms.extend(tests.map(|test| Term { condition, field, test, element_depth }));
                }
                test if rest.is_empty()
                    && let Some(test) = test.for_collation(collation) =>
                {
                    terms.push(Term { condition, field, test, element_depth: None });
                }
                _ => {}
            }
        }
    }
    terms.truncate(MAX_CONDITIONS);
    terms
}

impl<'a> Offering<'a, '_, '_> {
    /// A scan narrowed by `first`, and by as many other terms as go with it.
    fn scan(&mut self, first: Option<usize>) -> Option<ScanCandidate<'a>> {
        let index = self.index;
        let mut bounds = SmallVec::<[Option<Bounds>; 2]>::new();
        bounds.resize_with(index.fields.len(), || None);
        let mut chosen = SmallVec::<[(usize, bool); 4]>::new();
        for at in first.into_iter().chain((0..self.terms.len()).filter(|at| Some(*at) != first)) {
            let term = &self.terms[at];
            if chosen.iter().any(|(other, _)| self.clash(term, &self.terms[*other])) {
                self.clashed |= 1 << at;
            } else if let Some(found) = self.bounds_of(term) {
                chosen.push((at, found.is_exact && term.element_depth.is_none()));
                match &mut bounds[term.field] {
                    Some(earlier) => earlier.narrow(&found),
                    none => *none = Some(found),
                }
                self.taken |= 1 << at;
            }
        }
        let is_fixed: SmallVec<[bool; 4]> =
            bounds.iter().map(|it| it.as_ref().is_some_and(|it| it.ranges.is_one_key())).collect();
        let (sorted_fields, direction) = self.order(&is_fixed);
        let needs_field = bounds.iter().flatten().any(|bounds| !bounds.admits_missing);
        let is_useless = bounds[0].is_none() && sorted_fields == 0 && index.partial.is_none();
        if is_useless || (index.is_sparse && !needs_field) {
            return None;
        }

        let mut ranges = bounds[0].take().unwrap_or_else(Bounds::everything).ranges;
        let mut sought = 1;
        while let Some(Some(next)) = bounds.get(sought)
            && ranges.are_keys()
            && ranges.product_bytes(&next.ranges) <= MAX_RANGE_BYTES
        {
            ranges = ranges.followed_by(&next.ranges);
            bounds[sought] = None;
            sought += 1;
        }
        if sought < bounds.len() {
            ranges.widen();
        }
        let mut varying = self.shapes.iter().zip(&is_fixed).filter(|(_, is_fixed)| !**is_fixed);
        let mut scan = Scan::new(self.context.tree(ENTRIES), ranges)
            .toward(direction)
            .serving(chosen.iter().filter(|(_, is_exact)| *is_exact).count(), sorted_fields)
            .repeating(varying.any(|(shape, _)| shape.has_arrays()));
        if sorted_fields > 0 && sorted_fields == self.request.order().len() {
            scan = scan.order_ties(self.get_tie_key(&is_fixed));
        }
        if let Some(last) = bounds.iter().rposition(Option::is_some) {
            let rest: Vec<_> = bounds.drain(..=last).map(|it| it.map(|it| it.ranges)).collect();
            scan = scan.with_key_filter(move |entry| filter_key(index, &rest, entry));
        }
        Some(ScanCandidate { scan, chosen, direction })
    }

    #[inline(always)]
    fn offer(
        &self,
        ScanCandidate { scan, chosen, direction }: ScanCandidate<'a>,
    ) -> Result<Offer<'a>> {
        let (index, request) = (self.index, self.request);
        let offer = chosen.iter().fold(scan.offer(request)?, |offer, &(at, is_exact)| {
            offer.serves(self.terms[at].condition, is_exact)
        });
        Ok(offer.described(request, || {
            let terms = chosen.iter().map(|(at, _)| &self.terms[*at]);
            describe(terms.map(|term| (&index.fields[term.field].path, term.test)), direction)
        }))
    }

    fn bounds_of(&self, term: &Term<'_>) -> Option<Bounds> {
        let (field, shape) = (&self.index.fields[term.field], self.shapes[term.field]);
        if matches!(term.test, Test::Exists) && self.index.is_sparse {
            let is_exact = self.index.fields.len() == 1 && !shape.has_arrays();
            return Some(Bounds { is_exact, admits_missing: false, ..Bounds::everything() });
        }
        // A positional path that finds a value gets no key for also finding nothing.
        let omits_missing = field.is_positional && shape.has_arrays();
        let bounds = match &self.index.collation {
            None => Bounds::of(term.test, field.direction, shape),
            Some(collation) => get_collated_bounds(collation, term.test, field.direction, shape),
        };
        bounds.filter(|bounds| !(bounds.admits_missing && omits_missing))
    }

    /// Whether different elements of an array that the two paths share could meet the two terms.
    fn clash(&self, a: &Term<'_>, b: &Term<'_>) -> bool {
        let parts = |term: &Term<'_>| self.index.fields[term.field].path.parts();
        let shared = parts(a).zip(parts(b)).take_while(|(a, b)| a == b).count();
        let pinned = a.element_depth.filter(|_| a.condition == b.condition).unwrap_or(0);
        [a, b].iter().any(|term| self.shapes[term.field].has_arrays_between(pinned, shared))
    }

    /// Which entries tie, in a scan that gives every field of the requested order.
    fn get_tie_key(&self, is_fixed: &[bool]) -> TieKey<'a> {
        let (index, order) = (self.index, self.request.order());
        if index.collation.is_none() && order.iter().any(|(path, _)| path.is_id()) {
            return TieKey::Unique;
        }
        let is_sorted = |field: usize| order.iter().any(|it| *it.0 == index.fields[field].path);
        let mut varying = (0..index.fields.len()).filter(|field| !is_fixed[*field]);
        let Some(field_count) = varying.find(|field| !is_sorted(*field)) else {
            return if index.is_unique { TieKey::Unique } else { TieKey::WholeKey };
        };
        TieKey::Prefix(PrefixTies {
            get_prefix_length: Box::new(move |entry| {
                index.fields[..field_count].iter().try_fold(0, |offset, field| {
                    let rest = entry.get(offset..).unwrap_or_default();
                    Ok(offset + get_key_length(rest, field.direction)?)
                })
            }),
            add_keys: Box::new(move |document, keys| index.keys(ENTRIES, document, keys)),
            context: self.context,
        })
    }

    /// How many fields of the wanted order a scan gives, and which way it must go for that.
    fn order(&self, is_fixed: &[bool]) -> (usize, Direction) {
        let fields = &self.index.fields;
        let mut varying = (0..fields.len()).filter(|field| !is_fixed[*field]);
        let mut is_forward = None;
        let given = self.request.order().iter().take_while(|(path, direction)| {
            let field = fields.iter().position(|field| field.path == **path);
            field.filter(|field| self.shapes[*field] == MultikeyPaths::PLAIN).is_some_and(|field| {
                let agrees = fields[field].direction == *direction;
                is_fixed[field]
                    || (varying.next() == Some(field)
                        && *is_forward.get_or_insert(agrees) == agrees)
            })
        });
        let count = given.count();
        (
            count,
            if is_forward == Some(false) { Direction::Descending } else { Direction::Ascending },
        )
    }
}

/// The bounds of `test` among the keys of `collation`.
fn get_collated_bounds(
    collation: &Collation,
    test: &Test<'_>,
    direction: Direction,
    shape: MultikeyPaths,
) -> Option<Bounds> {
    if let Test::Compares(comparison, value) = *test {
        let value = collation.to_sort_value(value);
        return Bounds::of(&Test::Compares(comparison, value.as_ref()), direction, shape);
    }
    let values: Vec<_> = test.values()?.iter().map(|it| collation.to_sort_value(*it)).collect();
    Bounds::of(&Test::In(values.iter().map(Value::as_ref).collect()), direction, shape)
}

/// The length of the field key at the start of `entry`.
fn get_key_length(entry: &[u8], direction: Direction) -> Result<usize> {
    match direction {
        Direction::Ascending => key::length(entry),
        Direction::Descending => {
            key::length(&entry.iter().map(|byte| !byte).collect::<SmallVec<[u8; 128]>>())
        }
    }
}

/// Tests the fields of an entry that its place in the tree does not vouch for.
fn filter_key(index: &OrderedIndex, bounds: &[Option<Ranges>], mut entry: &[u8]) -> FilterDecision {
    for (field, ranges) in index.fields.iter().zip(bounds) {
        let length = get_key_length(entry, field.direction);
        let Some(key) = length.ok().and_then(|length| entry.split_off(..length)) else {
            return FilterDecision::Drop;
        };
        if ranges.as_ref().is_some_and(|ranges| !ranges.contains(key)) {
            return FilterDecision::Drop;
        }
    }
    FilterDecision::Keep
}
