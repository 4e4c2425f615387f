//! The order of an array's elements, for `$push` and `$sortArray`.

use std::cmp::Ordering;

use cladedb_index::key::Collation;
use cladedb_index::{Direction, DocRef, Path, Result, ValueRef};

use super::operand::{make_operand_error, name_text};
use super::sort::{directed, direction};

/// Sort fields. No path stands for the whole element.
#[derive(Clone, Debug)]
pub(crate) struct ElementOrder(Vec<(Option<Path>, Direction)>);

impl ElementOrder {
    /// Parses a direction, or a document of paths and directions.
    pub fn parse(option: &str, operand: ValueRef<'_>) -> Result<Self> {
        let parse_field =
            |(name, value)| Ok((Some(Path::parse(name_text(name)?)?), direction(option, value)?));
        match operand.as_document() {
            None => Ok(Self(vec![(None, direction(option, operand)?)])),
            Some(fields) if fields.is_empty() => {
                Err(make_operand_error(option, "a field", operand))
            }
            Some(fields) => fields.iter().map(parse_field).collect::<Result<_>>().map(Self),
        }
    }

    /// The sort is stable.
    pub fn sort(&self, elements: &mut [ValueRef<'_>], collation: Option<&Collation>) {
        elements.sort_by(|&left, &right| {
            let mut orders = self.0.iter().map(|(path, direction)| {
                directed(
                    Collation::compare_with(
                        collation,
                        get_sort_value(left, path),
                        get_sort_value(right, path),
                    ),
                    *direction,
                )
            });
            orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
        });
    }
}

/// Returns what an element sorts by. Unlike a query's sort, it takes an array whole.
fn get_sort_value<'a>(element: ValueRef<'a>, path: &Option<Path>) -> ValueRef<'a> {
    let Some(path) = path else { return element };
    let step = |value: ValueRef<'a>, part| {
        let has_fields = value.is_array() || value.as_document().is_some();
        DocRef::stored(value.payload()).get(part).filter(|_| has_fields)
    };
    let found = element.as_document().and_then(|_| path.parts().try_fold(element, step));
    found.unwrap_or(ValueRef::NULL)
}
