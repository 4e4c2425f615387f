//! The distinct values of a field. Past the memory budget, duplicates are removed by an external sort.

use cladedb_index::key::Collation;
use cladedb_index::{DocBuilder, DocRef, Path, PathMatch, Result, Value};
use foldhash::HashMap;

use crate::catalog::ExecutionContext;
use crate::executor::builder::find;
use crate::executor::external_sort::ExternalSorter;
use crate::planner::plan_cache::IntoCachedQuery;

/// The distinct values at `path` in the matches, in order. An array stands for its elements.
pub(crate) fn distinct(
    source: ExecutionContext<'_>,
    collection: &str,
    path: &Path,
    query: impl IntoCachedQuery,
) -> Result<Vec<Value>> {
    let mut cursor = find(source, collection, query)?;
    let (mut seen, mut bytes, mut sorter) = (ValuesByKey::default(), 0, None);
    let (mut encoded, collation) = (Vec::new(), cursor.get_collation().cloned());
    while let Some((_, document)) = cursor.next_stored()? {
        path.for_each(document, |found| {
            let value = match found {
                PathMatch::Element(value) => value,
                PathMatch::Value(value) if !value.is_array() => value,
                _ => return,
            };
            encoded.clear();
            Collation::encode_with(collation.as_ref(), value, &mut encoded);
            if !seen.contains_key(&encoded) {
                bytes += 2 * (encoded.len() + size_of::<Value>() + size_of::<Vec<u8>>());
                seen.insert(encoded.clone(), Value::from(value));
            }
        });
        if bytes > source.memory_budget / 2 {
            spill_values(&mut seen, sorter.get_or_insert_with(|| ExternalSorter::new(source)))?;
            bytes = 0;
        }
    }
    let Some(mut sorter) = sorter else {
        let mut values: Vec<_> = seen.into_iter().collect();
        values.sort_unstable_by(|(left, _), (right, _)| left.cmp(right));
        return Ok(values.into_iter().map(|(_, value)| value).collect());
    };
    spill_values(&mut seen, &mut sorter)?;
    let (mut records, mut values) = (sorter.finish_sorting()?, Vec::new());
    encoded.clear();
    while records.advance_record()? {
        let (key, wrapper) = records.get_record();
        if key != encoded {
            key.clone_into(&mut encoded);
            values.extend(DocRef::stored(wrapper).values().map(Value::from));
        }
    }
    Ok(values)
}

/// The first value that was seen with each order-preserving key.
type ValuesByKey = HashMap<Vec<u8>, Value>;

/// Moves each value to `sorter`, as the only field of a document.
fn spill_values(values: &mut ValuesByKey, sorter: &mut ExternalSorter) -> Result<()> {
    values.drain().try_for_each(|(key, value)| {
        let mut wrapper = DocBuilder::new();
        wrapper.append("", value.as_ref());
        sorter.push_record(&key, &wrapper.finish())
    })
}
