//! The routine in which every hierarchy format ends: it writes a row's parent into its document.

use cladedb_index::{DocBuilder, DocRef, Value, ValueRef};

use crate::Result;
use crate::transfer::import::DocumentSink;
use crate::transfer::import::error::make_line_error;
use crate::transfer::import::field_path::{get_field, set_field};
use crate::transfer::import::options::Import;

/// The fields that a converter has derived for a row.
#[derive(Default)]
pub(super) struct DerivedFields<'a> {
    /// Used if the row has no `_id`.
    pub id: Option<ValueRef<'a>>,
    pub parent: Option<ValueRef<'a>>,
    pub position: Option<u32>,
    /// Used if the row has no `name`.
    pub name: Option<&'a str>,
    /// A field of the row that is not stored.
    pub omitted_field: Option<&'a str>,
}

pub(super) struct NodeWriter<'a> {
    parent_field: &'a str,
    position_field: Option<&'a str>,
    buffer: Vec<u8>,
}

impl<'a> NodeWriter<'a> {
    pub fn from_options(options: &'a Import) -> Self {
        let parent_field = options.get_tree_field().unwrap_or_default();
        Self { parent_field, position_field: options.get_position_field(), buffer: Vec::new() }
    }

    /// Passes `document` to `sink` with the `derived` fields, or fails if they would overwrite data.
    pub fn write_node(
        &mut self,
        line: u64,
        document: DocRef<'_>,
        derived: DerivedFields<'_>,
        sink: DocumentSink<'_>,
    ) -> Result<()> {
        let (parent_field, parent) = (self.parent_field, derived.parent.unwrap_or(ValueRef::NULL));
        if let Some(value) = get_field(document, parent_field)
            && !(value.is_null() || value == parent || value.as_str() == Some(""))
        {
            let remedy = "pass --parent with another name for the field to write";
            let detail =
                format!("{parent_field:?} is {value}, but the parent is {parent}; {remedy}");
            return Err(make_line_error(line, detail));
        }
        let is_parent_embedded = parent_field.contains('.');
        self.buffer.clear();
        let mut builder = DocBuilder::after(std::mem::take(&mut self.buffer));
        if let Some(id) = document.id().or(derived.id) {
            builder.append("_id", id);
        }
        if !is_parent_embedded {
            builder.append(parent_field, parent);
        }
        let mut name = derived.name;
        for (field, value) in document.iter() {
            if let Some(position_field) =
                self.position_field.filter(|name| name.as_bytes() == field)
            {
                if !value.is_number() && !value.is_null() {
                    let detail = format!(
                        "{position_field:?} is needed for the order of siblings, but holds {value}; \
                         pass --position with another name for the field to write"
                    );
                    return Err(make_line_error(line, detail));
                }
            } else if field != b"_id"
                && field != parent_field.as_bytes()
                && Some(field) != derived.omitted_field.map(str::as_bytes)
            {
                name = name.filter(|_| field != b"name");
                builder.append(field, value);
            }
        }
        if let Some(name) = name {
            builder.append_str("name", name);
        }
        if let (Some(field), Some(position)) = (self.position_field, derived.position) {
            let position = i32::try_from(position).map_or(Value::from(position), Value::from);
            builder.append(field, position.as_ref());
        }
        self.buffer = builder.finish();
        if is_parent_embedded {
            self.buffer = set_field(DocRef::stored(&self.buffer), parent_field, parent);
        }
        sink(line, DocRef::stored(&self.buffer))
    }
}
