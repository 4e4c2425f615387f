//! Finds an integer for the order field of a node that goes between two siblings.
//!
//! If there is none, a window of siblings around the gap doubles until its range of numbers is at
//! least the square of its length, and is then spread evenly. As in Dietz and Sleator's list
//! labelling, that renumbers few siblings on average and keeps the numbers polynomial in size.

use cladedb_index::tree::Nodes;
use cladedb_index::{Direction, Error, Path, Result, RowId, Value, ValueRef};

/// The least distance between numbers that nothing hems in.
const SPACING: i128 = 1024;

/// The siblings on either side of a place.
pub(super) struct SiblingGap {
    pub before: Option<RowId>,
    pub after: Option<RowId>,
    /// A node that is about to leave wherever it is, and so counts as no sibling.
    pub moving: Option<RowId>,
}

/// The number for the gap, and the siblings to renumber first. Done in the order given, no sibling
/// ever passes another.
pub(super) fn make_room(
    nodes: Nodes<'_>,
    field: &Path,
    order_direction: Direction,
    gap: SiblingGap,
) -> Result<(Value, Vec<(RowId, Value)>)> {
    let side = |next, direction| SiblingWindow {
        nodes,
        field,
        direction,
        is_lower: direction != order_direction,
        next,
        moving: gap.moving,
        seen: Vec::new(),
        width: 0,
    };
    let (mut before, mut after) =
        (side(gap.before, Direction::Descending), side(gap.after, Direction::Ascending));
    // From here on, `before` is the side with the lower numbers.
    if order_direction == Direction::Descending {
        std::mem::swap(&mut before, &mut after);
    }
    let (low, step) = loop {
        let (low, high) = (before.bound()?, after.bound()?);
        let count = (before.width + after.width + 1) as i128;
        let roomy = SPACING.max(4 * count) * (count + 1);
        let start = low.unwrap_or(high.map_or(0, |high| high - roomy)).max(i64::MIN.into());
        let end = high.unwrap_or(start + roomy).min(i64::MAX.into());
        let step = (end - start) / (count + 1);
        if step >= count {
            break (start, step);
        }
        before.widen(low.is_some())?;
        after.widen(high.is_some())?;
    };
    let number = |at: usize| {
        let number = (low + step * (at as i128 + 1)) as i64;
        i32::try_from(number).map_or(Value::from(number), Value::from)
    };
    let earlier = before.seen[..before.width].iter().rev().zip(0..);
    let later = after.seen[..after.width].iter().zip(before.width + 1..);
    let (mut lowered, mut raised) = (Vec::new(), Vec::new());
    for (&(row, old), new) in earlier.chain(later).map(|(sibling, at)| (sibling, number(at))) {
        if new.as_ref() < old { &mut lowered } else { &mut raised }.push((row, new));
    }
    lowered.extend(raised.into_iter().rev());
    Ok((number(before.width), lowered))
}

/// The siblings on one side of the gap, read only as far as they are needed.
struct SiblingWindow<'a> {
    nodes: Nodes<'a>,
    field: &'a Path,
    direction: Direction,
    /// Whether this side has the lower numbers.
    is_lower: bool,
    next: Option<RowId>,
    moving: Option<RowId>,
    /// Nearest first, with their order values.
    seen: Vec<(RowId, ValueRef<'a>)>,
    /// How many of them are in the window.
    width: usize,
}

impl SiblingWindow<'_> {
    /// The integer that the window's numbers must stop short of, if anything lies beyond it.
    fn bound(&mut self) -> Result<Option<i128>> {
        loop {
            self.read(self.width + 1)?;
            let Some(&(_, value)) = self.seen.get(self.width) else { return Ok(None) };
            let inward = if self.is_lower { 1 } else { -1 };
            match (value.as_whole(), value.as_truncated()) {
                (Some(whole), _) => return Ok(Some(whole.into())),
                (None, Some(near)) => return Ok(Some(i128::from(near) + inward)),
                // A sibling with no number sorts before all that have one.
                _ if self.is_lower && value.is_null() => return Ok(None),
                _ => self.width += 1,
            }
        }
    }

    fn widen(&mut self, is_bounded: bool) -> Result<()> {
        if is_bounded {
            self.read(2 * self.width + 1)?;
            self.width = self.seen.len().min(2 * self.width + 1);
        }
        Ok(())
    }

    fn read(&mut self, count: usize) -> Result<()> {
        while self.seen.len() < count
            && let Some(row) = self.next
        {
            self.next = self.nodes.sibling(row, self.direction)?;
            if Some(row) == self.moving || self.nodes.is_waiting(row)? {
                continue;
            }
            let value = self.field.get(self.nodes.document(row)?).unwrap_or(ValueRef::NULL);
            if !value.is_null() && !value.is_number() {
                return Err(Error::InvalidArgument(format!(
                    "cannot compute {} beside {}, where it is {value} and no number; \
                     set it yourself, and use Place::Under",
                    self.field,
                    self.nodes.id(row)?
                )));
            }
            self.seen.push((row, value));
        }
        Ok(())
    }
}
