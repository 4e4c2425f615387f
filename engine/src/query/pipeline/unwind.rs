//! `$unwind`.

use cladedb_index::{DocRef, Path, Result, Value, ValueRef};

use super::field_copy::copy_with_value;
use crate::query::operand::{is_nullish, make_operand_error, options, path_operand, required};
use crate::query::output::overwrite;

#[derive(Clone, Debug)]
pub(crate) struct Unwind {
    pub path: Path,
    /// Whether a document with nothing to unwind is kept.
    pub keeps_empty: bool,
    pub index_field: Option<Path>,
}

impl Unwind {
    pub(super) fn parse(operand: ValueRef<'_>) -> Result<Self> {
        const KEEPS_EMPTY: &str = "preserveNullAndEmptyArrays";
        let [path, keeps_empty, index_field] = match operand.as_document() {
            Some(_) => options("$unwind", operand, ["path", KEEPS_EMPTY, "includeArrayIndex"])?,
            None => [Some(operand), None, None],
        };
        let path = required("$unwind", "path", path)?;
        let text = path.as_str().and_then(|text| text.strip_prefix('$'));
        let flag = |it: ValueRef<'_>| {
            it.as_bool().ok_or_else(|| make_operand_error(KEEPS_EMPTY, "a boolean", it))
        };
        Ok(Self {
            path: Path::parse(text.ok_or_else(|| {
                make_operand_error("$unwind", "a path that starts with $", path)
            })?)?,
            keeps_empty: keeps_empty.map_or(Ok(false), flag)?,
            index_field: index_field.map(|it| path_operand("includeArrayIndex", it)).transpose()?,
        })
    }

    /// Replaces the contents of `out` with `document`, in which `element` stands for the array.
    pub(crate) fn write_element(
        &self,
        document: DocRef<'_>,
        element: ValueRef<'_>,
        index: usize,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        overwrite(out, |out| copy_with_value(document, &self.path, Some(element), out))?;
        self.write_index(Value::from(index as i64).as_ref(), out)
    }

    /// Replaces the contents of `out` with what a document gives that has no element at the path.
    /// Tells whether it gives anything.
    pub(crate) fn write_whole(&self, document: DocRef<'_>, out: &mut Vec<u8>) -> Result<bool> {
        let value = self.path.get(document).unwrap_or(ValueRef::NULL);
        if !self.keeps_empty && (is_nullish(value) || value.is_array()) {
            return Ok(false);
        }
        if value.is_array() {
            overwrite(out, |out| copy_with_value(document, &self.path, None, out))?;
        } else {
            out.clear();
            document.append_bson_to(out);
        }
        self.write_index(ValueRef::NULL, out)?;
        Ok(true)
    }

    fn write_index(&self, index: ValueRef<'_>, out: &mut Vec<u8>) -> Result<()> {
        let Some(field) = &self.index_field else { return Ok(()) };
        let document = out.clone();
        overwrite(out, |out| copy_with_value(DocRef::stored(&document), field, Some(index), out))
    }
}
