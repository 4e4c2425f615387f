//! The interval index, for nested sets and ranges of time.
//!
//! Both ends map to 64-bit ordinals. An interval's *level* is the highest bit in which they
//! differ, so at one level all the intervals of one aligned *cell* cross its middle, as in a
//! centred interval tree. Within a cell, then, a point cuts off either the left ends or the right
//! ends, and the matches are one run of keys. A query reads a few runs for each level, however
//! deeply the intervals nest.
//!
//! The entries table has, before the row:
//!
//! | Key | For |
//! |---|---|
//! | `00`, domain, `00`, left, right | every interval, for *within* and for order |
//! | `01`, domain, level, left, right | every interval |
//! | `02`, domain, level, right, left | every interval that is no point |
//! | `03` | ends that are reversed, in arrays, or a number and a date: always candidates |
//! | `04` | a single end: a candidate when the query names only one field |
//!
//! The second table lists the rows of `03`, and those with an end that no double holds exactly.
//! While it is empty, the keys alone answer a query.

mod layout;
mod window;

use self::layout::{
    BY_LEFT, BY_LEVEL_AND_LEFT, BY_LEVEL_AND_RIGHT, IMPROPER, ONE_ENDED, Point, SECOND_END_OFFSET,
    entry_key, second_end,
};
use self::window::IntervalQuery;
use crate::contract::context::ReadContext;
use crate::contract::definition::Definition;
use crate::contract::index::{Index, IndexKind};
use crate::contract::offer::{Offer, Request};
use crate::document::borrowed::DocRef;
use crate::document::path::Path;
use crate::error::Result;
use crate::storage::Direction;
use crate::support::keyed::keys::Keys;
use crate::support::keyed::ranges::Ranges;
use crate::support::keyed::scan::{FilterDecision, Scan};
use crate::support::keyed::ties::{PrefixTies, TieKey};
use crate::support::keyed::{Keyed, KeyedIndex};

const ENTRIES: u32 = 0;
const DOUBTFUL: u32 = 1;

/// A *within* query that reads fewer keys than this by their left ends tries no other way.
const FEW_KEYS: u64 = 1024;

/// The kind of `{"key": {"left": "interval", "right": "interval"}}`.
#[derive(Clone, Copy, Debug, Default)]
pub struct IntervalKind;

impl IndexKind for IntervalKind {
    fn name(&self) -> &str {
        "interval"
    }

    fn version(&self) -> &str {
        "1"
    }

    fn open(&self, definition: &Definition<'_>) -> Result<Box<dyn Index>> {
        definition.allow_options(&[])?;
        Ok(Box::new(Keyed(IntervalIndex { ends: definition.paths(self.name())? })))
    }
}

/// What a document has in one of the two fields.
enum End {
    At(Point),
    InArray,
    /// Nothing that compares with a number or a date.
    Absent,
}

impl End {
    fn of(path: &Path, document: DocRef<'_>) -> Self {
        match path.get(document) {
            Some(value) if !value.is_array() => Point::of(value).map_or(Self::Absent, Self::At),
            _ if path.any(document, |found, _| found.value().is_some()) => Self::InArray,
            _ => Self::Absent,
        }
    }
}

struct IntervalIndex {
    /// Left, then right.
    ends: [Path; 2],
}

impl KeyedIndex for IntervalIndex {
    fn table_count(&self) -> u32 {
        2
    }

    fn keys(&self, table: u32, document: DocRef<'_>, keys: &mut Keys) {
        match self.ends.each_ref().map(|path| End::of(path, document)) {
            [End::At(left), End::At(right)]
                if left.domain == right.domain && left.ordinal <= right.ordinal =>
            {
                if table == DOUBTFUL {
                    if !(left.is_exact && right.is_exact) {
                        keys.add(&[]);
                    }
                    return;
                }
                let (domain, left, right) = (left.domain, left.ordinal, right.ordinal);
                let level = (u64::BITS - (left ^ right).leading_zeros()) as u8;
                keys.add(&entry_key([BY_LEFT, domain, 0], left, right));
                keys.add(&entry_key([BY_LEVEL_AND_LEFT, domain, level], left, right));
                if level > 0 {
                    keys.add(&entry_key([BY_LEVEL_AND_RIGHT, domain, level], right, left));
                }
            }
            [End::Absent, End::Absent] => {}
            [End::Absent, _] | [_, End::Absent] if table == DOUBTFUL => {}
            [End::Absent, _] | [_, End::Absent] => keys.add(&[ONE_ENDED]),
            _ if table == DOUBTFUL => keys.add(&[]),
            _ => keys.add(&[IMPROPER]),
        }
    }

    fn keeps_keys(&self, old: DocRef<'_>, new: DocRef<'_>) -> bool {
        self.ends.iter().all(|path| path.starts_alike_in(old, new))
    }

    fn offers<'a>(
        &'a self,
        context: ReadContext<'a>,
        request: &Request<'_>,
    ) -> Result<Vec<Offer<'a>>> {
        if self.ends.iter().all(|path| request.tests_on(path).next().is_none()) {
            return Ok(Vec::new());
        }
        let tree = context.tree(ENTRIES);
        let has_doubts = !context.tree(DOUBTFUL).is_empty()?;
        let Some((window, served)) = IntervalQuery::of(request, &self.ends, has_doubts) else {
            return Ok(Vec::new());
        };
        let one_ended = [ONE_ENDED];
        let needs_one_ended = !window.binds_both_ends() && tree.count(&one_ended, None)? > 0;
        let is_proper = !has_doubts && !needs_one_ended;
        let offer = |mut ranges: Ranges, needs_key_filter: bool, order: Option<Direction>| {
            if has_doubts {
                ranges.prefix(&[IMPROPER]);
            }
            if needs_one_ended {
                ranges.prefix(&one_ended);
            }
            let mut scan = Scan::new(tree, ranges)
                .counting_every_range()
                .toward(order.unwrap_or(Direction::Ascending));
            if order.is_some() && request.order().len() == 1 {
                scan = scan.order_ties(TieKey::Prefix(PrefixTies {
                    get_prefix_length: Box::new(|_| Ok(SECOND_END_OFFSET)),
                    add_keys: Box::new(|document, keys| self.keys(ENTRIES, document, keys)),
                    context,
                }));
            }
            if needs_key_filter {
                // The ranges vouch for the end that comes first in a key.
                let [left, right] = window.bounds();
                scan = scan.with_key_filter(move |entry| match second_end(entry) {
                    Some((BY_LEVEL_AND_RIGHT, end)) if !left.contains(&end) => FilterDecision::Drop,
                    Some((BY_LEFT | BY_LEVEL_AND_LEFT, end)) if !right.contains(&end) => {
                        FilterDecision::Drop
                    }
                    _ => FilterDecision::Keep,
                });
            }
            scan.serving(served.len(), 0).offer(request).map(|offer| {
                served
                    .iter()
                    .fold(offer, |offer, &(at, exact)| offer.serves(at, exact && is_proper))
            })
        };

        let mut offers = Vec::new();
        let order = request.order().first().filter(|(path, _)| is_proper && **path == self.ends[0]);
        if window.is_within() || order.is_some() {
            let by_left = offer(window.by_left(), true, order.map(|(_, direction)| *direction))?;
            let is_enough = window.is_within() && by_left.facts().keys < FEW_KEYS;
            let by_left = by_left.sorted_by(usize::from(order.is_some()));
            offers.push(by_left.described(request, || "intervals by their left ends".into()));
            if is_enough {
                return Ok(offers);
            }
        }
        let (ranges, needs_key_filter) = window.by_level(tree)?;
        let by_level = offer(ranges, needs_key_filter, None)?;
        offers.push(by_level.described(request, || "intervals, level by level".into()));
        Ok(offers)
    }
}
