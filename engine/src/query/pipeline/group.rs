//! `$group` and `$count`, in a hash table. Groups come out in the order of their first documents.

use cladedb_index::key::Collation;
use cladedb_index::{DocRef, Path, Result, TypeOrder, Value, ValueRef, key};
use foldhash::HashMap;

use crate::query::accumulator::{Accumulation, Accumulator, average};
use crate::query::expression::{Bindings, Context, Expression, get_bound_collation, plain_name};
use crate::query::operand::{
    document_operand, make_invalid_argument, make_operand_error, name_text, options, required,
};
use crate::query::output::rebuild;
use crate::query::ranked_values::RankSelection;
use crate::query::sort::{Sort, SortField};

#[derive(Clone, Debug)]
pub(crate) struct GroupSpec {
    /// `$count` has none.
    id: Option<Expression>,
    fields: Vec<GroupField>,
    collation: Option<Collation>,
}

#[derive(Clone, Debug)]
struct GroupField {
    name: String,
    accumulation: Accumulation,
    input: Expression,
    /// The `sortBy` of [`Accumulation::Ranked`].
    sort: Sort,
}

/// What is known of a field in which every number is an integer.
pub(crate) struct NumberSummary {
    /// How many documents have a number there.
    pub count: u64,
    pub sum: Value,
    pub min: Value,
    pub max: Value,
}

impl GroupField {
    fn count(name: &str) -> Self {
        let input = Expression::Constant(Some(1.into()));
        Self { name: name.into(), accumulation: Accumulation::Sum, input, sort: Sort::default() }
    }

    fn parse(name: &str, value: ValueRef<'_>, bindings: Bindings<'_>) -> Result<Self> {
        let mut fields = value.as_document().into_iter().flatten();
        let (Some((operator, operand)), None) = (fields.next(), fields.next()) else {
            return Err(make_operand_error(
                &format!("the field {name:?} of $group"),
                "one accumulator",
                value,
            ));
        };
        let operator = name_text(operator)?;
        match Accumulation::named(operator) {
            Some(_) if operand.is_array() => {
                Err(make_operand_error(operator, "one expression", operand))
            }
            Some(accumulation) => Ok(Self {
                name: name.into(),
                accumulation,
                input: Expression::parse(operand, bindings)?,
                sort: Sort::default(),
            }),
            None if matches!(operator, "$top" | "$topN" | "$bottom" | "$bottomN") => {
                Self::parse_ranked(name, operator, operand, bindings)
            }
            None if operator != "$count" => {
                Err(make_invalid_argument(format!("unknown accumulator {operator}")))
            }
            None if operand.as_document().is_some_and(DocRef::is_empty) => Ok(Self::count(name)),
            None => Err(make_operand_error(operator, "an empty document", operand)),
        }
    }

    fn parse_ranked(
        name: &str,
        operator: &str,
        operand: ValueRef<'_>,
        bindings: Bindings<'_>,
    ) -> Result<Self> {
        let [count, sort, output] = options(operator, operand, ["n", "sortBy", "output"])?;
        let count = match (operator.ends_with('N'), count.map(ValueRef::as_whole)) {
            (true, Some(Some(count @ 1..))) => Some(count as u64),
            (false, None) => None,
            (true, _) => return Err(make_operand_error(operator, "a positive whole n", operand)),
            (false, _) => return Err(make_invalid_argument(format!("{operator} takes no n"))),
        };
        let sort_operand = required(operator, "sortBy", sort)?;
        let sort = Sort::parse(document_operand("sortBy", sort_operand)?)?
            .with_collation(get_bound_collation(bindings)?);
        if !sort.fields().iter().all(|(field, _)| matches!(field, SortField::Path(_))) {
            return Err(make_operand_error("sortBy", "fields of the documents", sort_operand));
        }
        let selection = RankSelection { count, is_bottom: operator.starts_with("$bottom") };
        let input = Expression::parse(required(operator, "output", output)?, bindings)?;
        Ok(Self { name: name.into(), accumulation: Accumulation::Ranked(selection), input, sort })
    }

    fn is_count(&self) -> bool {
        let is_one = |value: &Value| value.as_ref().is_identical(Value::from(1).as_ref());
        self.accumulation == Accumulation::Sum
            && matches!(&self.input, Expression::Constant(Some(value)) if is_one(value))
    }
}

impl GroupSpec {
    pub(super) fn count(name: &str) -> Self {
        Self { id: None, fields: vec![GroupField::count(name)], collation: None }
    }

    /// Groups by `id`, and counts each group in the field `count`.
    pub(super) fn count_by(id: Expression, collation: Option<Collation>) -> Self {
        Self { id: Some(id), collation, ..Self::count("count") }
    }

    pub(super) fn parse(group: DocRef<'_>, bindings: Bindings<'_>) -> Result<Self> {
        let id = Expression::parse(required("$group", "_id", group.id())?, bindings)?;
        Self::parse_with_id(id, group, bindings)
    }

    /// Groups by `id`, with the accumulators in `group`.
    pub(super) fn parse_with_id(
        id: Expression,
        group: DocRef<'_>,
        bindings: Bindings<'_>,
    ) -> Result<Self> {
        let field =
            |(name, value)| GroupField::parse(plain_name(name_text(name)?)?, value, bindings);
        let fields = group.iter().filter(|(name, _)| *name != b"_id").map(field);
        Ok(Self {
            id: Some(id),
            fields: fields.collect::<Result<_>>()?,
            collation: get_bound_collation(bindings)?,
        })
    }

    /// If all documents fall in one group, and it only counts them and sums up numbers: the
    /// fields whose [`NumberSummary`] it needs.
    pub(crate) fn summarized_paths(&self) -> Option<Vec<&Path>> {
        use Accumulation::{Average, Max, Min, Sum};
        if !matches!(self.id, None | Some(Expression::Constant(_))) {
            return None;
        }
        let paths = self.fields.iter().filter(|field| !field.is_count()).map(|field| {
            match (&field.input, field.accumulation) {
                (Expression::Field(path), Sum | Average | Min | Max) if !path.is_dotted() => {
                    Some(path)
                }
                _ => None,
            }
        });
        paths.collect()
    }

    /// The one group of `documents`, from a summary for each of the
    /// [`summarized_paths`](Self::summarized_paths), unless those leave it open.
    pub(crate) fn summarize(
        &self,
        documents: u64,
        summaries: &[NumberSummary],
    ) -> Option<Vec<Value>> {
        let mut summaries = summaries.iter();
        let result = |field: &GroupField| {
            if field.is_count() {
                return Some(
                    i32::try_from(documents).map_or((documents as i64).into(), Value::from),
                );
            }
            let summary = summaries.next()?;
            match field.accumulation {
                Accumulation::Sum => Some(summary.sum.clone()),
                Accumulation::Average => Some(average(summary.sum.as_ref(), summary.count as i64)),
                // A value that is no number could be the least or the greatest.
                _ if summary.count != documents => None,
                Accumulation::Min => Some(summary.min.clone()),
                _ => Some(summary.max.clone()),
            }
        };
        self.fields.iter().map(result).collect()
    }

    /// Replaces the contents of `out` with the group whose fields [`summarize`](Self::summarize)
    /// gave.
    pub(crate) fn write_summary(&self, results: Vec<Value>, out: &mut Vec<u8>) -> Result<()> {
        let id = self.id.as_ref().and_then(|id| id.plain(DocRef::EMPTY)).flatten();
        self.write(id.unwrap_or(ValueRef::NULL), results.into_iter(), out)
    }

    fn write(
        &self,
        id: ValueRef<'_>,
        results: impl Iterator<Item = Value>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        rebuild(out, |out| {
            if self.id.is_some() {
                out.append("_id", id);
            }
            self.fields
                .iter()
                .zip(results)
                .for_each(|(field, it)| out.append(&field.name, it.as_ref()));
            Ok(())
        })
    }
}

/// The groups of one run of a [`GroupSpec`].
pub(crate) struct GroupTable {
    group: GroupSpec,
    /// Strings are looked up as they are, and other ids by their keys.
    by_string: HashMap<Box<[u8]>, usize>,
    by_key: HashMap<key::Key, usize>,
    ids: Vec<Value>,
    /// Those of each group in turn.
    accumulators: Vec<Accumulator>,
    bytes: usize,
    taken: usize,
}

impl GroupTable {
    pub(crate) fn new(group: GroupSpec) -> Self {
        let (by_string, by_key) = Default::default();
        let (ids, accumulators) = Default::default();
        Self { group, by_string, by_key, ids, accumulators, bytes: 0, taken: 0 }
    }

    #[inline]
    pub(crate) fn add(&mut self, document: DocRef<'_>) -> Result<()> {
        let Self { group, by_string, by_key, ids, accumulators, bytes, .. } = self;
        let computed;
        let id = match &group.id {
            None | Some(Expression::Constant(_)) if !ids.is_empty() => None,
            None => Some(ValueRef::NULL),
            Some(id) => Some(match id.plain(document) {
                Some(id) => id.unwrap_or(ValueRef::NULL),
                None => {
                    computed = id.evaluate(&Context::new(document))?;
                    computed.or_null()
                }
            }),
        };
        let mut open = |id: ValueRef<'_>| {
            const TABLE_ENTRY_BYTES: usize = 96;
            let states = group.fields.len() * size_of::<Accumulator>();
            *bytes += size_of::<Value>() + TABLE_ENTRY_BYTES + 2 * id.payload().len() + states;
            accumulators.extend(group.fields.iter().map(|field| field.accumulation.start()));
            ids.push(id.into());
            ids.len() - 1
        };
        let number = match id {
            None => 0,
            Some(id) if let Some(collation) = &group.collation => *by_key
                .entry(key::of(collation.to_sort_value(id).as_ref()))
                .or_insert_with(|| open(id)),
            Some(id) if id.bracket() == TypeOrder::String => match by_string.get(id.payload()) {
                Some(number) => *number,
                None => *by_string.entry(id.payload().into()).or_insert(open(id)),
            },
            Some(id) => *by_key.entry(key::of(id)).or_insert_with(|| open(id)),
        };
        let states = &mut accumulators[number * group.fields.len()..];
        for (field, state) in group.fields.iter().zip(states) {
            if let Accumulator::Ranked(values) = state {
                let mut sort_key = Vec::new();
                field.sort.append_key(document, 0, &mut sort_key)?;
                *bytes += values
                    .add(sort_key, field.input.evaluate(&Context::new(document))?.or_null())?;
                continue;
            }
            *bytes += match field.input.plain(document) {
                Some(value) => state.add(value, group.collation.as_ref())?,
                None => state.add(
                    field.input.evaluate(&Context::new(document))?.get(),
                    group.collation.as_ref(),
                )?,
            };
        }
        Ok(())
    }

    pub(crate) fn get_spec(&self) -> &GroupSpec {
        &self.group
    }

    /// The id of each group, by group number.
    pub(crate) fn list_ids(&self) -> &[Value] {
        &self.ids
    }

    /// Replaces `out` with bytes that are equal exactly for the ids of one group.
    pub(crate) fn encode_id(&self, id: ValueRef<'_>, out: &mut Vec<u8>) {
        out.clear();
        Collation::encode_with(self.group.collation.as_ref(), id, out);
    }

    /// As [`encode_id`](Self::encode_id), for the group of `document`.
    pub(crate) fn encode_document_id(&self, document: DocRef<'_>, out: &mut Vec<u8>) -> Result<()> {
        let id =
            self.group.id.as_ref().map(|id| id.evaluate(&Context::new(document))).transpose()?;
        self.encode_id(id.as_ref().map_or(ValueRef::NULL, |id| id.or_null()), out);
        Ok(())
    }

    /// Removes every group.
    pub(crate) fn clear_groups(&mut self) {
        self.by_string.clear();
        self.by_key.clear();
        self.ids.clear();
        self.accumulators.clear();
        (self.bytes, self.taken) = (0, 0);
    }

    /// The estimated heap usage of the groups, in bytes.
    #[inline]
    pub(crate) fn get_heap_bytes(&self) -> usize {
        self.bytes
    }

    /// Replaces the contents of `out` with the next group, and tells whether there was one.
    pub(crate) fn take(&mut self, out: &mut Vec<u8>) -> Result<bool> {
        self.taken += 1;
        self.finish_group(self.taken - 1, out)
    }

    /// As [`take`](Self::take), for the group with this number. It frees the accumulators.
    pub(crate) fn finish_group(&mut self, number: usize, out: &mut Vec<u8>) -> Result<bool> {
        let Some(id) = self.ids.get(number) else { return Ok(false) };
        let states = &mut self.accumulators[number * self.group.fields.len()..];
        let results =
            states.iter_mut().map(|it| std::mem::replace(it, Accumulator::Last(None)).finish());
        self.group.write(id.as_ref(), results, out)?;
        Ok(true)
    }
}
