//! Reads the documents of a JSON file: objects one after another, or in arrays.
//!
//! serde_json parses every name and value. Only the punctuation between documents is followed
//! here, so that a file of any size streams, and a tree of any depth needs no recursion.

use std::collections::HashSet;
use std::io::Read;

use bson::oid::ObjectId;
use cladedb_index::{DocBuilder, DocRef, MAX_DOCUMENT_BYTES, Value, ValueRef};

use super::DocumentSink;
use super::error::{MAX_LISTED_FIELDS, format_field_list, make_encoding_error, make_line_error};
use super::field_path::get_field;
use super::line_buffer::LineBuffer;
use super::options::{HierarchyFormat, Import};
use crate::transfer::json::{JsonDecoder, is_wrapper};
use crate::transfer::{Format, format_excerpt};
use crate::{Error, Result};

/// How deep in a lone top-level object an array of documents is looked for.
const MAX_WRAPPER_DEPTH: usize = 3;

/// Passes each document to `sink`. With `--children`, each nested object is a document of its own,
/// and its parent's array holds its id.
pub(super) fn read_json(
    source: impl Read,
    options: &Import,
    notes: &mut Vec<String>,
    sink: DocumentSink<'_>,
) -> Result<()> {
    let (line_buffer, decoder) = (LineBuffer::new(source)?, JsonDecoder::for_documents());
    let mut stream = JsonStream { line_buffer, decoder, options, null_row_count: 0 };
    stream.line_buffer.skip_to(options.get_first_line())?;
    let may_be_wrapper = options.rows.is_none()
        && options.format != Some(Format::JsonLines)
        && !matches!(options.hierarchy_format, Some(HierarchyFormat::Children(_)));
    if may_be_wrapper && stream.peek_byte()? == Some(b'{') {
        stream.read_first_object(sink)?;
    }
    let path = options.rows.as_deref().filter(|path| *path != ".").unwrap_or_default();
    while stream.peek_byte()?.is_some() {
        stream.read_rows(path, sink)?;
    }
    if stream.null_row_count > 0 {
        notes.push(format!("null values skipped at --rows {path:?}: {}", stream.null_row_count));
    }
    Ok(())
}

/// The path of the first non-empty array of documents in `object`.
fn find_document_array(object: DocRef<'_>, max_depth: usize) -> Option<String> {
    object.iter().find_map(|(name, value)| {
        let name = String::from_utf8_lossy(name);
        if let Some(mut elements) = value.as_array() {
            return elements.next()?.as_document().map(|_| name.into_owned());
        }
        let path = find_document_array(value.as_document()?, max_depth.checked_sub(1)?)?;
        Some(format!("{name}.{path}"))
    })
}

struct JsonStream<'a> {
    line_buffer: LineBuffer<'a>,
    decoder: JsonDecoder,
    options: &'a Import,
    null_row_count: u64,
}

/// An object of a nested tree whose end has not been reached.
struct OpenJsonNode {
    line: u64,
    fields: DocBuilder,
    names: HashSet<String>,
    children: Vec<Value>,
    is_in_children: bool,
}

impl JsonStream<'_> {
    /// The next byte that is not white space.
    fn peek_byte(&mut self) -> Result<Option<u8>> {
        loop {
            let rest = self.line_buffer.rest();
            let next = rest.trim_ascii_start();
            let (spaces, first) = (rest.len() - next.len(), next.first().copied());
            self.line_buffer.advance(spaces);
            if first.is_some() || !self.line_buffer.extend()? {
                return Ok(first);
            }
        }
    }

    fn consume_byte(&mut self, byte: u8) -> Result<bool> {
        let is_next = self.peek_byte()? == Some(byte);
        self.line_buffer.advance(usize::from(is_next));
        Ok(is_next)
    }

    /// Checks what comes next, and leaves it there.
    fn expect_byte(&mut self, byte: u8, expected: &str) -> Result<()> {
        if self.peek_byte()? == Some(byte) { Ok(()) } else { Err(self.make_syntax_error(expected)) }
    }

    fn make_syntax_error(&self, expected: &str) -> Error {
        let rest = self.line_buffer.rest();
        let start = String::from_utf8_lossy(&rest[..rest.len().min(100)]);
        let found = start.lines().next().map_or("the end of the file".into(), format_excerpt);
        make_line_error(
            self.line_buffer.line(),
            format!("invalid JSON: expected {expected}, and found {found}"),
        )
    }

    /// Passes the comma before the next item of a list, or else the list's end.
    fn has_next(&mut self, end: u8, is_first: bool) -> Result<bool> {
        if self.consume_byte(end)? {
            return Ok(false);
        }
        if !is_first && !self.consume_byte(b',')? {
            return Err(self.make_syntax_error(&format!("`,` or `{}`", char::from(end))));
        }
        if self.peek_byte()? == Some(end) {
            let detail = format!("invalid JSON: a trailing comma before `{}`", char::from(end));
            return Err(make_line_error(self.line_buffer.line(), detail));
        }
        Ok(true)
    }

    fn read_value<R>(&mut self, mut take: impl FnMut(u64, ValueRef<'_>) -> Result<R>) -> Result<R> {
        // A number that is truncated by the end of the buffer would parse.
        if matches!(self.peek_byte()?, Some(b'-' | b'0'..=b'9')) {
            let is_numeric = |byte: &u8| b"0123456789+-.eE".contains(byte);
            while self.line_buffer.rest().iter().all(is_numeric) && self.line_buffer.extend()? {}
        }
        let line = self.line_buffer.line();
        loop {
            match self.decoder.decode(self.line_buffer.rest(), |value| take(line, value)) {
                Ok((taken, length)) => {
                    self.line_buffer.advance(length);
                    return taken;
                }
                Err(error) if error.is_eof() && self.line_buffer.extend()? => {}
                Err(error) => return Err(self.convert_error(&error)),
            }
        }
    }

    fn convert_error(&self, error: &serde_json::Error) -> Error {
        let (start, rest) = (self.line_buffer.line(), self.line_buffer.rest());
        let line = start + error.line().saturating_sub(1) as u64;
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        let cause = match rest.split(|&byte| byte == b'\n').nth(error.line().saturating_sub(1)) {
            Some(text) if error.is_syntax() => {
                let near = text.get(error.column().saturating_sub(1)..).unwrap_or_default();
                let near = String::from_utf8_lossy(&near[..near.len().min(20)]);
                format!("{cause} at {:?}", near.trim_end())
            }
            _ => cause.to_owned(),
        };
        if error.is_eof() {
            make_line_error(start, "invalid JSON: the file ends inside the value that starts here")
        } else if cause.contains("unicode")
            && str::from_utf8(rest).is_err_and(|e| e.error_len().is_some())
        {
            make_encoding_error(line)
        } else if line == start {
            make_line_error(line, format!("invalid JSON: {cause}"))
        } else {
            make_line_error(
                line,
                format!("invalid JSON: {cause}, in the value that starts on line {start}"),
            )
        }
    }

    fn read_document(&mut self, sink: DocumentSink<'_>) -> Result<()> {
        self.expect_byte(b'{', "an object")?;
        self.read_value(|line, value| match value.as_document() {
            Some(document) => sink(line, document),
            None => Err(make_line_error(line, format!("expected a document, and found {value}"))),
        })
    }

    /// Reads the first document, and rejects it if it is the whole input and resembles a wrapper.
    fn read_first_object(&mut self, sink: DocumentSink<'_>) -> Result<()> {
        let (mut line, mut bytes) = (0, Vec::new());
        let result = self.read_document(&mut |first_line, document| {
            (line, bytes) = (first_line, document.as_bytes().to_vec());
            Ok(())
        });
        result.map_err(|error| match error {
            Error::Import { line, detail } if detail.contains("limit of") => {
                let detail =
                    format!("{detail}; if it contains the documents, pass --rows or --children");
                Error::Import { line, detail }
            }
            error => error,
        })?;
        let document = DocRef::stored(&bytes);
        if self.peek_byte()?.is_none()
            && get_field(document, self.options.get_id_field()).is_none()
            && let Some(path) = find_document_array(document, MAX_WRAPPER_DEPTH)
        {
            let path = format_excerpt(&path);
            return Err(make_line_error(
                line,
                format!(
                    "the input is one object with an array of objects in {path}; pass --rows {path} to \
                     import those, --children {path} if it is a tree, or --rows . for one document"
                ),
            ));
        }
        sink(line, document)
    }

    /// Reads the documents at `path` in the next value, or in each element if it is an array.
    fn read_rows(&mut self, path: &str, sink: DocumentSink<'_>) -> Result<()> {
        if !self.consume_byte(b'[')? {
            return self.read_element(path, sink);
        }
        let mut is_first = true;
        while self.has_next(b']', std::mem::take(&mut is_first))? {
            self.read_element(path, sink)?;
        }
        Ok(())
    }

    fn read_element(&mut self, path: &str, sink: DocumentSink<'_>) -> Result<()> {
        let options = self.options;
        if options.rows.is_some() && self.peek_byte()? == Some(b'n') {
            self.null_row_count += 1;
            return self.read_value(|_, _null| Ok(()));
        }
        match &options.hierarchy_format {
            _ if !path.is_empty() => self.read_wrapper(path, sink),
            Some(HierarchyFormat::Children(field)) => self.read_tree(field, sink),
            _ => self.read_document(sink),
        }
    }

    /// Reads the documents at the non-empty `path` in the next object, and skips its other fields.
    fn read_wrapper(&mut self, path: &str, sink: DocumentSink<'_>) -> Result<()> {
        self.expect_byte(b'{', "an object")?;
        self.line_buffer.advance(1);
        let (line, mut is_found, mut other_names) = (self.line_buffer.line(), false, Vec::new());
        while self.has_next(b'}', !is_found && other_names.is_empty())? {
            let name = self.read_field_name()?;
            match path.strip_prefix(&name).filter(|rest| rest.is_empty() || rest.starts_with('.')) {
                Some(rest) => {
                    self.read_rows(rest.trim_prefix('.'), sink)?;
                    is_found = true;
                }
                None => {
                    self.read_value(|_, _| Ok(()))?;
                    if other_names.len() < MAX_LISTED_FIELDS {
                        other_names.push(name);
                    }
                }
            }
        }
        if is_found {
            return Ok(());
        }
        let names = format_field_list(other_names);
        Err(make_line_error(
            line,
            format!("--rows: the object has no field {path:?}; it has {names}"),
        ))
    }

    /// Reads a field name and the colon after it.
    fn read_field_name(&mut self) -> Result<String> {
        self.expect_byte(b'"', "a field name")?;
        let name = self.read_value(|_, name| Ok(name.as_str().unwrap_or_default().to_owned()))?;
        self.expect_byte(b':', "`:`")?;
        self.line_buffer.advance(1);
        Ok(name)
    }

    fn begin_node(&mut self) -> Result<OpenJsonNode> {
        self.expect_byte(b'{', "an object")?;
        self.line_buffer.advance(1);
        let (line, fields) = (self.line_buffer.line(), DocBuilder::new());
        Ok(OpenJsonNode {
            line,
            fields,
            names: HashSet::new(),
            children: Vec::new(),
            is_in_children: false,
        })
    }

    /// Whether a child is written out here, rather than named by an id such as `{"$oid": ..}`.
    fn is_at_node(&mut self) -> Result<bool> {
        while self.line_buffer.rest().len() < 256 && self.line_buffer.extend()? {}
        let Some(inside) = self.line_buffer.rest().strip_prefix(b"{") else { return Ok(false) };
        let name = inside.trim_ascii_start().split(|&byte| byte == b'"').nth(1);
        Ok(!name.is_some_and(is_wrapper))
    }

    fn read_tree(&mut self, field: &str, sink: DocumentSink<'_>) -> Result<()> {
        let mut open = vec![self.begin_node()?];
        while let Some(node) = open.last_mut() {
            if node.is_in_children {
                if !self.has_next(b']', node.children.is_empty())? {
                    node.is_in_children = false;
                } else if self.is_at_node()? {
                    open.push(self.begin_node()?);
                } else {
                    node.children.push(self.read_value(|_, id| Ok(id.into()))?);
                }
            } else if self.has_next(b'}', node.names.is_empty())? {
                self.read_node_field(node, field)?;
            } else if let Some(node) = open.pop() {
                let id = node.finish(field, self.options, sink)?;
                if let Some(parent) = open.last_mut() {
                    parent.children.push(id);
                }
            }
        }
        Ok(())
    }

    /// Reads a field, or only up to the bracket if it holds the children.
    fn read_node_field(&mut self, node: &mut OpenJsonNode, children: &str) -> Result<()> {
        let name = self.read_field_name()?;
        let make_error = |detail: &str| {
            make_line_error(self.line_buffer.line(), format!("{detail} {}", format_excerpt(&name)))
        };
        if node.names.contains(&name) {
            return Err(make_error("duplicate key"));
        } else if name.contains('\0') {
            return Err(make_error("a NUL is in the field name"));
        } else if node.fields.size() > MAX_DOCUMENT_BYTES {
            return Err(make_error("the object is past the limit of 16 MiB at"));
        }
        if name != children {
            self.read_value(|_, value| {
                node.fields.append(&name, value);
                Ok(())
            })?;
        } else if self.consume_byte(b'[')? {
            node.is_in_children = true;
        } else {
            self.expect_byte(b'n', "an array of children")?;
            self.read_value(|_, _null| Ok(()))?;
        }
        node.names.insert(name);
        Ok(())
    }
}

impl OpenJsonNode {
    /// Passes the node on, and returns its id.
    fn finish(mut self, children: &str, options: &Import, sink: DocumentSink<'_>) -> Result<Value> {
        if options.id.is_none() && !options.upsert && !self.names.contains("_id") {
            self.fields.append("_id", Value::from(ObjectId::new()).as_ref());
        }
        if self.names.contains(children) {
            self.fields.begin_array(children);
            self.children.iter().for_each(|child| self.fields.push(child.as_ref()));
        }
        let bytes = self.fields.finish();
        let document = DocRef::stored(&bytes);
        sink(self.line, document)?;
        Ok(get_field(document, options.get_id_field()).unwrap_or(ValueRef::NULL).into())
    }
}
