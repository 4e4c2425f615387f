//! Filters and updates with `{"$param": n}` placeholders, which values replace.
//!
//! A bound value is never read as an operator. Where the grammar would read a document or a regex as
//! one, the template wraps the value, as in `{"$eq": value}`. Where no wrapper exists, binding
//! rejects such a value.

use cladedb_index::{DocBuilder, DocRef, Result, Value, ValueRef};

use super::filter::is_field_operator;
use super::operand::{
    count_operand, increment_depth, leading_operator, make_invalid_argument, name_text,
};

/// The meaning of a position in a filter or an update.
#[derive(Clone, Copy, PartialEq)]
enum GrammarPosition {
    Filter,
    FilterList,
    /// The value of a field in a filter: a literal, or a document of operators.
    Condition,
    Operators,
    Update,
    /// The document of an update operator, with the position of its values.
    UpdateFields(&'static GrammarPosition),
    /// The operand of `$push` or `$addToSet`.
    Appended,
    /// The operand of `$pull`.
    Pulled,
    Expression,
    /// Any value is data here.
    Literal,
    /// A value is data here, unless it is or contains a regex or a document of operators.
    Checked,
    /// A field name or an option, which cannot be bound.
    Structural,
}

impl GrammarPosition {
    /// The position of a document here, for positions that accept several kinds.
    fn resolve(self, document: DocRef<'_>) -> Self {
        let has_operators = leading_operator(document).is_some_and(is_field_operator);
        match self {
            Self::Condition | Self::Pulled | Self::Filter if has_operators => Self::Operators,
            Self::Pulled => Self::Filter,
            Self::Appended if document.get("$each").is_some() => self,
            Self::Condition | Self::Appended => Self::Literal,
            _ => self,
        }
    }

    /// The position of the field `name` of a document or array at this position.
    fn get_child(self, name: &[u8]) -> Self {
        use GrammarPosition::*;
        match (self, name) {
            (Filter, b"$and" | b"$or" | b"$nor") => FilterList,
            (Filter | Checked, b"$expr") => Expression,
            (Filter, [b'$', ..]) => Checked,
            (Filter, _) => Condition,
            (FilterList, _) | (Operators, b"$elemMatch") => Filter,
            (Operators, b"$eq" | b"$ne" | b"$lt" | b"$lte" | b"$gt" | b"$gte") => Literal,
            (Operators, b"$not") => Operators,
            (Checked, b"$elemMatch") => Filter,
            (Operators | Checked, _) => Checked,
            (Update, b"$push" | b"$addToSet") => UpdateFields(&Appended),
            (Update, b"$pull") => UpdateFields(&Pulled),
            (Update, b"$rename" | b"$currentDate") | (Appended, b"$sort") => Structural,
            (Update, _) => UpdateFields(&Literal),
            (UpdateFields(values), _) => *values,
            (Expression, b"$literal") => Literal,
            (Expression | Structural, _) => self,
            (Condition | Appended | Pulled | Literal, _) => Literal,
        }
    }
}

#[derive(Clone, Debug)]
enum TemplateStep {
    Constant(Value),
    Parameter { number: usize, is_checked: bool },
    BeginDocument,
    BeginArray,
    End,
}

/// A document with placeholders.
#[derive(Clone, Debug)]
pub(crate) struct DocumentTemplate {
    /// Each step with its field name.
    steps: Vec<(Box<[u8]>, TemplateStep)>,
    /// One more than the greatest placeholder number.
    pub parameter_count: usize,
}

impl DocumentTemplate {
    pub fn from_filter(filter: DocRef<'_>) -> Result<Self> {
        Self::compile(filter, GrammarPosition::Filter)
    }

    pub fn from_update(update: DocRef<'_>) -> Result<Self> {
        Self::compile(update, GrammarPosition::Update)
    }

    fn compile(document: DocRef<'_>, position: GrammarPosition) -> Result<Self> {
        let mut template = Self { steps: Vec::new(), parameter_count: 0 };
        template.add_fields(document, position, 0)?;
        Ok(template)
    }

    fn add_fields(
        &mut self,
        fields: DocRef<'_>,
        position: GrammarPosition,
        depth: usize,
    ) -> Result<()> {
        let depth = increment_depth(depth)?;
        for (name, value) in fields {
            if name == b"$param" {
                return Err(make_invalid_argument("$param must be the only field of a value"));
            }
            let child = position.get_child(name);
            let (step, child) = match value.as_document() {
                Some(document) if let Some(number) = parse_placeholder(document)? => {
                    self.add_parameter(name, number, child)?;
                    continue;
                }
                Some(document) => (TemplateStep::BeginDocument, child.resolve(document)),
                None if value.is_array() => (TemplateStep::BeginArray, child),
                None => {
                    self.steps.push((name.into(), TemplateStep::Constant(value.into())));
                    continue;
                }
            };
            self.steps.push((name.into(), step));
            self.add_fields(DocRef::stored(value.payload()), child, depth)?;
            self.steps.push((Box::default(), TemplateStep::End));
        }
        Ok(())
    }

    fn add_parameter(
        &mut self,
        name: &[u8],
        number: usize,
        position: GrammarPosition,
    ) -> Result<()> {
        use TemplateStep::{BeginArray, BeginDocument, End};
        let is_checked = position == GrammarPosition::Checked;
        let value = TemplateStep::Parameter { number, is_checked };
        let steps: Vec<(&[u8], _)> = match position {
            GrammarPosition::Literal | GrammarPosition::Checked => vec![(name, value)],
            GrammarPosition::Condition | GrammarPosition::Pulled => {
                vec![(name, BeginDocument), (b"$eq", value), (b"", End)]
            }
            GrammarPosition::Expression => {
                vec![(name, BeginDocument), (b"$literal", value), (b"", End)]
            }
            GrammarPosition::Appended => {
                vec![
                    (name, BeginDocument),
                    (b"$each", BeginArray),
                    (b"", value),
                    (b"", End),
                    (b"", End),
                ]
            }
            _ => {
                return Err(make_invalid_argument(format!(
                    "$param {number} cannot be at {:?}: a parameter is a value, not a filter, an \
                     operator or a field name",
                    name_text(name)?
                )));
            }
        };
        self.steps.extend(steps.into_iter().map(|(name, step)| (name.into(), step)));
        self.parameter_count = self.parameter_count.max(number.saturating_add(1));
        Ok(())
    }

    /// Encodes the document with `values`, of which there are at least `parameter_count`.
    pub fn bind_values(&self, values: &[ValueRef<'_>]) -> Result<Vec<u8>> {
        let mut builder = DocBuilder::new();
        for (name, step) in &self.steps {
            match *step {
                TemplateStep::Constant(ref value) => builder.append(name, value.as_ref()),
                TemplateStep::Parameter { number, is_checked } => {
                    if is_checked && resembles_operator(values[number]) {
                        return Err(make_invalid_argument(format!(
                            "the value of $param {number} is or contains a regex or a document of \
                             operators, which only an equality or a comparison accepts as a value"
                        )));
                    }
                    builder.append(name, values[number]);
                }
                TemplateStep::BeginDocument => builder.begin_document(name),
                TemplateStep::BeginArray => builder.begin_array(name),
                TemplateStep::End => builder.end(),
            }
        }
        Ok(builder.finish())
    }
}

fn parse_placeholder(document: DocRef<'_>) -> Result<Option<usize>> {
    let mut fields = document.iter();
    let (Some((b"$param", number)), None) = (fields.next(), fields.next()) else { return Ok(None) };
    Ok(Some(count_operand("$param", number)?.try_into().unwrap_or(usize::MAX)))
}

/// Whether `value`, or an element of it, is a regex or a document that has a `$` field.
fn resembles_operator(value: ValueRef<'_>) -> bool {
    let is_operator = |value: ValueRef<'_>| {
        value.as_regex().is_some()
            || value.as_document().into_iter().flatten().any(|(name, _)| name.starts_with(b"$"))
    };
    is_operator(value) || value.as_array().into_iter().flatten().any(is_operator)
}
