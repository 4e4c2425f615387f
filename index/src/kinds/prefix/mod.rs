//! The prefix index, for materialized paths.
//!
//! Its first tables are an ordered index of the field, which serves equality, ranges, anchored
//! regexes and order. Two more follow:
//!
//! | Table | Key before the row | Serves |
//! |---|---|---|
//! | paths | the segments that are not empty, each after its length, then `00` | `$under`, `$above` |
//! | segments | each text after a separator, then whether another separator ends it | `/,Databases,/` |

mod paths;

use bson::Bson;

use super::ordered;
use super::ordered::definition::OrderedIndex;
use crate::contract::change::Change;
use crate::contract::context::ReadContext;
use crate::contract::definition::Definition;
use crate::contract::index::{Index, IndexKind};
use crate::contract::offer::{Offer, Request, Test};
use crate::document::borrowed::DocRef;
use crate::document::compare::TypeOrder;
use crate::document::path::Path;
use crate::error::Result;
use crate::support::keyed::keys::Keys;
use crate::support::keyed::ranges::Ranges;
use crate::support::keyed::scan::Scan;
use crate::support::keyed::{Keyed, KeyedIndex};
use crate::support::literal::Literal;

const PATHS: u32 = ordered::definition::TABLES;
const SEGMENTS: u32 = PATHS + 1;

/// These end a key of the segments table. Neither occurs in UTF-8.
const ENCLOSED: u8 = 0xFE;
const LAST: u8 = 0xFF;

/// Of the segments that a regex spells out, so many are looked up for the planner to choose from.
const SOUGHT_SEGMENTS: usize = 4;

/// The kind of `{"key": {"path": "prefix"}}`, with the option `separator`, by default `/`.
#[derive(Clone, Copy, Debug, Default)]
pub struct PrefixKind;

impl IndexKind for PrefixKind {
    fn name(&self) -> &str {
        "prefix"
    }

    fn version(&self) -> &str {
        "1"
    }

    fn open(&self, definition: &Definition<'_>) -> Result<Box<dyn Index>> {
        definition.allow_options(&["separator"])?;
        let [path] = definition.paths(self.name())?;
        let separator = match definition.document().get("separator") {
            None => "/".into(),
            Some(Bson::String(separator)) if !separator.is_empty() => separator.clone(),
            Some(_) => return Err(definition.invalid("separator must be a string, and not empty")),
        };
        let ordered = OrderedIndex::on(definition.name(), path.clone());
        Ok(Box::new(Keyed(PrefixIndex { ordered, path, separator })))
    }
}

struct PrefixIndex {
    ordered: OrderedIndex,
    path: Path,
    separator: String,
}

impl PrefixIndex {
    /// A longer separator can overlap itself, and then a regex and a split disagree on segments.
    fn lists_segments(&self) -> bool {
        self.separator.chars().count() == 1
    }

    fn add_segments(&self, text: &str, keys: &mut Keys) {
        let mut segments = text.split(&self.separator).skip(1).peekable();
        while let Some(segment) = segments.next() {
            let end = if segments.peek().is_some() { ENCLOSED } else { LAST };
            if !segment.is_empty() {
                keys.add_with(|bytes| bytes.extend(segment.bytes().chain([end])));
            }
        }
    }

    /// Offers the rows of each segment that follows a separator in the text of a regex.
    fn offer_segments<'a>(
        &self,
        context: ReadContext<'a>,
        request: &Request<'_>,
        (at, literal): (usize, &Literal),
        offers: &mut Vec<Offer<'a>>,
    ) -> Result<()> {
        let pieces: Vec<&str> = literal.text.split(&self.separator).collect();
        let is_exact = literal.is_whole && matches!(pieces[..], ["", _] | ["", _, ""]);
        let segments = pieces.iter().enumerate().skip(1).filter(|(_, piece)| !piece.is_empty());
        for (place, segment) in segments.rev().take(SOUGHT_SEGMENTS) {
            let mut ranges = Ranges::new();
            if place + 1 < pieces.len() {
                ranges.key_with(|bytes| bytes.extend(segment.bytes().chain([ENCLOSED])));
            } else {
                ranges.prefix(segment.as_bytes());
            }
            let scan = Scan::new(context.tree(SEGMENTS), ranges).repeating(true);
            let offer = scan.serving(is_exact.into(), 0).offer(request)?;
            let describe = || format!("paths with the segment {segment:?}");
            offers.push(offer.serves(at, is_exact).described(request, describe));
        }
        Ok(())
    }
}

impl KeyedIndex for PrefixIndex {
    fn table_count(&self) -> u32 {
        SEGMENTS + 1
    }

    fn keys(&self, table: u32, document: DocRef<'_>, keys: &mut Keys) {
        if table < PATHS {
            return self.ordered.keys(table, document, keys);
        }
        self.path.for_each(document, |found| {
            let value = found.value().filter(|value| value.bracket() == TypeOrder::String);
            let Some(text) = value.and_then(|value| str::from_utf8(value.text()).ok()) else {
                return;
            };
            if table == PATHS {
                keys.add_with(|bytes| paths::write_key(text, &self.separator, bytes));
            } else if self.lists_segments() {
                self.add_segments(text, keys);
            }
        });
    }

    fn keeps_keys(&self, old: DocRef<'_>, new: DocRef<'_>) -> bool {
        self.path.starts_alike_in(old, new)
    }

    fn offers<'a>(
        &'a self,
        context: ReadContext<'a>,
        request: &Request<'_>,
    ) -> Result<Vec<Offer<'a>>> {
        let mut offers = self.ordered.offers(context, request)?;
        for (at, test) in request.tests_on(&self.path) {
            let shape = || self.ordered.shapes(context).map(|shapes| shapes[0]);
            let (scan, is_exact) = match test {
                Test::Under(operand) if operand.separator == self.separator => {
                    paths::under(context.tree(PATHS), operand)
                }
                Test::Above(operand) if operand.separator == self.separator => {
                    (paths::above(context.tree(PATHS), operand)?, true)
                }
                Test::Regex { pattern, options } if self.lists_segments() => {
                    // A stored regex matches its like, and has no segments to be found by.
                    if let Some(literal) = Literal::of(pattern, options)
                        && !literal.is_anchored
                        && !shape()?.has_rare_types()
                    {
                        self.offer_segments(context, request, (at, &literal), &mut offers)?;
                    }
                    continue;
                }
                _ => continue,
            };
            let shape = shape()?;
            let offer = scan.repeating(shape.has_arrays()).offer(request)?;
            let offer = offer.serves(at, is_exact && !shape.has_rare_types());
            offers.push(offer.described(request, || format!("{} {test}", self.path)));
        }
        Ok(offers)
    }

    fn admit(&self, context: ReadContext<'_>, change: &Change<'_>) -> Result<()> {
        self.ordered.admit(context, change)
    }

    fn admit_all(&self, context: ReadContext<'_>) -> Result<()> {
        self.ordered.admit_all(context)
    }
}
