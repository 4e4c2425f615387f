//! Reads indented lines as documents with the fields `indentation` and `name`.

use std::io::Read;

use cladedb_index::{DocBuilder, DocRef};

use super::DocumentSink;
use super::error::make_encoding_error;
use super::line_buffer::LineBuffer;
use super::options::Import;
use crate::Result;

pub(super) const INDENTATION_FIELD: &str = "indentation";

const BULLETS: [char; 7] = ['-', '*', '+', '•', '◦', '▪', '–'];
/// The characters with which `tree` indents its output.
const BOX_DRAWING: [char; 4] = ['│', '├', '└', '─'];
/// The limit of CommonMark.
const MAX_ORDINAL_DIGITS: usize = 9;

/// In `indentation`, every character other than a tab is replaced by a space.
pub(super) fn read_outline(
    source: impl Read,
    options: &Import,
    sink: DocumentSink<'_>,
) -> Result<()> {
    let mut line_buffer = LineBuffer::new(source)?;
    line_buffer.skip_to(options.get_first_line())?;
    let (mut indentation, mut buffer) = (String::new(), Vec::new());
    while let Some(length) = line_buffer.line_length()? {
        let line = line_buffer.line();
        let text =
            str::from_utf8(&line_buffer.rest()[..length]).ok().filter(|text| !text.contains('\0'));
        let text = text.ok_or_else(|| make_encoding_error(line))?.trim_end();
        let item = text.trim_start_matches(|c: char| c.is_whitespace() || BOX_DRAWING.contains(&c));
        if !item.is_empty() && !item.starts_with("```") {
            let prefix = &text[..text.len() - item.len()];
            indentation.clear();
            indentation.extend(prefix.chars().map(|c| if c == '\t' { c } else { ' ' }));
            buffer.clear();
            let mut builder = DocBuilder::after(buffer);
            builder.append_str(INDENTATION_FIELD, &indentation);
            builder.append_str("name", strip_bullet(item));
            buffer = builder.finish();
            sink(line, DocRef::stored(&buffer))?;
        }
        line_buffer.advance_line(length);
    }
    Ok(())
}

/// Removes a bullet, or an ordinal such as `1.` or `1)`, that white space follows.
fn strip_bullet(item: &str) -> &str {
    let rest = match item.bytes().take_while(u8::is_ascii_digit).count() {
        0 => item.strip_prefix(BULLETS),
        count @ ..=MAX_ORDINAL_DIGITS => item[count..].strip_prefix(['.', ')']),
        _ => None,
    };
    rest.filter(|rest| rest.starts_with(char::is_whitespace)).map_or(item, str::trim_start)
}
