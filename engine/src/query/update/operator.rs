//! What each update operator does to one field.

use bson::DateTime;
use cladedb_index::key::Collation;
use cladedb_index::{DocRef, Path, Result, Value, ValueRef};

use super::array::ArrayEdit;
use crate::query::arithmetic::ArithmeticOperation;
use crate::query::operand::{make_invalid_argument, make_operand_error, type_name};
use crate::query::timestamp::{compare_with_operand, contains_timestamp};

#[derive(Clone, Debug)]
pub(super) enum Operator {
    Set(Value),
    SetOnInsert(Value),
    Unset,
    /// `$inc` and `$mul`.
    Arithmetic(ArithmeticOperation, Value),
    Min(Value),
    Max(Value),
    /// The old name in a `$rename`.
    RenameFrom,
    /// The new name in a `$rename`, with the old one.
    RenameTo(Path),
    Array(Box<ArrayEdit>),
}

type OperatorParser = fn(&str, ValueRef<'_>) -> Result<Operator>;

/// The function that parses the operands of the operator with this name.
pub(super) fn parser(name: &str) -> Result<OperatorParser> {
    Ok(match name {
        "$set" => |_, operand| Ok(Operator::Set(operand.into())),
        "$setOnInsert" => |_, operand| Ok(Operator::SetOnInsert(operand.into())),
        "$unset" => |_, _| Ok(Operator::Unset),
        "$inc" => |name, operand| arithmetic(name, ArithmeticOperation::Add, operand),
        "$mul" => |name, operand| arithmetic(name, ArithmeticOperation::Multiply, operand),
        "$min" => |_, operand| Ok(Operator::Min(operand.into())),
        "$max" => |_, operand| Ok(Operator::Max(operand.into())),
        "$rename" => |_, _| Ok(Operator::RenameFrom),
        "$currentDate" => current_date,
        "$push" | "$addToSet" | "$pop" | "$pull" | "$pullAll" => {
            |name, operand| Ok(Operator::Array(Box::new(ArrayEdit::parse(name, operand)?)))
        }
        _ if name.starts_with('$') => {
            return Err(make_invalid_argument(format!("unknown update operator {name}")));
        }
        _ => {
            return Err(make_invalid_argument(format!(
                "{name:?} is no update operator; put fields in $set"
            )));
        }
    })
}

fn arithmetic(
    name: &str,
    operation: ArithmeticOperation,
    operand: ValueRef<'_>,
) -> Result<Operator> {
    if !operand.is_number() {
        return Err(make_operand_error(name, "a number", operand));
    }
    Ok(Operator::Arithmetic(operation, operand.into()))
}

fn current_date(name: &str, operand: ValueRef<'_>) -> Result<Operator> {
    let named_type = operand.as_document().and_then(|it| it.get("$type")?.as_str());
    if operand.as_bool().is_none() && named_type != Some("date") {
        return Err(make_operand_error(name, "true or {$type: \"date\"}", operand));
    }
    Ok(Operator::Set(DateTime::now().into()))
}

/// The document that is being updated.
#[derive(Clone, Copy)]
pub(super) struct FieldTarget<'a> {
    pub root: DocRef<'a>,
    pub is_insert: bool,
    pub collation: Option<&'a Collation>,
}

impl Operator {
    /// Whether a missing field is made, along with the documents that lead to it.
    pub fn creates(&self, target: FieldTarget<'_>) -> bool {
        match self {
            Self::Unset | Self::RenameFrom => false,
            Self::SetOnInsert(_) => target.is_insert,
            Self::RenameTo(source) => source.get(target.root).is_some(),
            Self::Array(edit) => edit.adds(),
            _ => true,
        }
    }

    /// Whether a value that cannot have fields is an error, if it is on the way to the field.
    pub fn needs_way(&self, target: FieldTarget<'_>) -> bool {
        matches!(self, Self::Array(_) | Self::RenameFrom) || self.creates(target)
    }

    pub fn apply<'a>(
        &'a self,
        name: &[u8],
        old: Option<ValueRef<'a>>,
        target: FieldTarget<'a>,
        is_in_array: bool,
    ) -> Result<FieldEdit<'a>> {
        let refuse = |action: &str, old| {
            let (name, found) = (String::from_utf8_lossy(name), type_name(old));
            make_invalid_argument(format!("cannot {action} field {name:?}, whose type is {found}"))
        };
        let compare = |old, new: &Value| match target.collation {
            Some(collation) if !contains_timestamp(new.as_ref()) => {
                collation.compare(old, new.as_ref())
            }
            _ => compare_with_operand(old, new.as_ref()),
        };
        Ok(match (self, old) {
            (_, None) | (Self::SetOnInsert(_) | Self::RenameTo(_), _) if !self.creates(target) => {
                FieldEdit::Keep
            }
            (Self::RenameFrom | Self::RenameTo(_), _) if is_in_array => {
                return Err(make_invalid_argument(
                    "$rename cannot move a field into or out of an array",
                ));
            }
            (Self::RenameTo(source), _) => {
                source.get(target.root).map_or(FieldEdit::Keep, FieldEdit::Put)
            }
            (Self::Unset | Self::RenameFrom, _) => FieldEdit::Remove,
            (Self::Min(new), Some(old)) if compare(old, new).is_le() => FieldEdit::Keep,
            (Self::Max(new), Some(old)) if compare(old, new).is_ge() => FieldEdit::Keep,
            (Self::Set(new) | Self::SetOnInsert(new) | Self::Min(new) | Self::Max(new), _)
            | (Self::Arithmetic(ArithmeticOperation::Add, new), None) => {
                FieldEdit::Put(new.as_ref())
            }
            (Self::Arithmetic(..), Some(old)) if !old.is_number() => {
                return Err(refuse("apply $inc or $mul to", old));
            }
            (Self::Arithmetic(operation, operand), _) => {
                let zero = Value::from(0);
                let old = old.unwrap_or(zero.as_ref());
                FieldEdit::PutNew(operation.checked(old, operand.as_ref()).ok_or_else(|| {
                    make_invalid_argument(format!(
                        "$inc or $mul of {old} by {operand} overflows 64 bits"
                    ))
                })?)
            }
            (Self::Array(edit), _) => {
                let old = old.unwrap_or(ValueRef::array(DocRef::EMPTY));
                let elements = old.as_array().ok_or_else(|| refuse("edit the elements of", old))?;
                FieldEdit::PutNew(match target.collation {
                    None => edit.apply(elements)?,
                    Some(collation) => edit.apply_collated(elements, collation)?,
                })
            }
        })
    }
}

/// What an operator does to one field.
pub(super) enum FieldEdit<'a> {
    Keep,
    Remove,
    Put(ValueRef<'a>),
    PutNew(Value),
}
