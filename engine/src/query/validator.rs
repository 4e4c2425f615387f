//! A collection's validator: a filter that every written document must match.
//!
//! The filter is split into its top-level conjuncts, so that an error names the one that failed.

use cladedb_index::{DocBuilder, DocRef, Error, Result, ValueRef};

use super::filter::{Filter, no_hierarchy};
use super::json_schema::JsonSchema;
use super::operand::{document_operand, name_text};

pub(crate) struct Validator {
    conjuncts: Vec<ValidatorConjunct>,
    /// Whether a document that is already invalid may be updated: `validationLevel: "moderate"`.
    is_moderate: bool,
}

enum ValidatorConjunct {
    Schema(JsonSchema),
    /// A filter, and the error detail for a document that fails it.
    Filter(Filter, String),
}

impl Validator {
    pub(crate) fn parse(filter: DocRef<'_>, is_moderate: bool) -> Result<Self> {
        // The limits of a filter apply to the whole of it.
        Filter::parse_pure(filter)?;
        let mut validator = Self { conjuncts: Vec::new(), is_moderate };
        validator.add_conjuncts(filter)?;
        Ok(validator)
    }

    fn add_conjuncts(&mut self, filter: DocRef<'_>) -> Result<()> {
        for (name, operand) in filter {
            match (name_text(name)?, operand.as_array()) {
                ("$jsonSchema", _) => {
                    self.conjuncts
                        .push(ValidatorConjunct::Schema(JsonSchema::parse(operand, &mut 0)?));
                }
                ("$and", Some(branches)) if branches.clone().next().is_some() => {
                    for branch in branches {
                        self.add_conjuncts(document_operand("$and", branch)?)?;
                    }
                }
                (name, _) => self.conjuncts.push(parse_conjunct(name, operand)?),
            }
        }
        Ok(())
    }

    /// Rejects the write of `new`, which replaces `old` if there is one.
    #[inline(never)]
    pub(crate) fn check_write(&self, old: Option<DocRef<'_>>, new: DocRef<'_>) -> Result<()> {
        let Some(detail) = self.find_violation(new)? else { return Ok(()) };
        if let Some(old) = old.filter(|_| self.is_moderate)
            && self.find_violation(old)?.is_some()
        {
            return Ok(());
        }
        Err(Error::ValidationFailed { id: Box::new(new.stored_id()?.to_bson()?), detail })
    }

    fn find_violation(&self, document: DocRef<'_>) -> Result<Option<String>> {
        for conjunct in &self.conjuncts {
            match conjunct {
                ValidatorConjunct::Schema(schema) => {
                    if let Err(violation) = schema.validate(document.into()) {
                        return Ok(Some(violation.to_string()));
                    }
                }
                ValidatorConjunct::Filter(filter, detail) => {
                    if !filter.matches(document, &no_hierarchy)? {
                        return Ok(Some(detail.clone()));
                    }
                }
            }
        }
        Ok(None)
    }
}

fn parse_conjunct(name: &str, operand: ValueRef<'_>) -> Result<ValidatorConjunct> {
    const MAX_RULE_CHARACTERS: usize = 200;
    let mut builder = DocBuilder::new();
    builder.append(name, operand);
    let filter = Filter::parse_pure(DocRef::stored(&builder.finish()))?;
    let rule = operand.to_string();
    let detail = if name.starts_with('$') {
        format!("the document violates {name}: {rule:.MAX_RULE_CHARACTERS$}")
    } else {
        format!("field {name:?} violates {rule:.MAX_RULE_CHARACTERS$}")
    };
    Ok(ValidatorConjunct::Filter(filter, detail))
}
