//! Computes the memory that an `.ods` file takes once its repeated rows and cells are expanded, which
//! `calamine` does when it opens the file.

use std::io::BufRead;

use quick_xml::events::{BytesStart, Event};

/// The size of a value and a formula in the dense ranges of `calamine`.
const BYTES_PER_POSITION: u64 = 64;

/// The progress through the rows of a table, or the cells of a row.
#[derive(Default)]
struct RepeatedItems {
    count: u64,
    /// `count` at the last item with content. Trailing empty items are not expanded.
    used_count: u64,
    content_bytes: u64,
}

impl RepeatedItems {
    fn add_items(&mut self, repeat_count: u64, content_bytes: u64) {
        self.count = self.count.saturating_add(repeat_count);
        if content_bytes > 0 {
            self.used_count = self.count;
            let bytes = content_bytes.saturating_mul(repeat_count);
            self.content_bytes = self.content_bytes.saturating_add(bytes);
        }
    }
}

fn get_repeat_count(element: &BytesStart<'_>, attribute: &str) -> u64 {
    let attribute = element.try_get_attribute(attribute).ok().flatten();
    attribute.map_or(1, |attribute| attribute.value.parse().unwrap_or(u64::MAX))
}

/// `content` is the entry `content.xml`.
pub(super) fn compute_expanded_size(content: impl BufRead) -> quick_xml::Result<u64> {
    let mut reader = quick_xml::Reader::from_reader(content);
    reader.config_mut().expand_empty_elements = true;
    let (mut buffer, mut cell_buffer) = (Vec::new(), Vec::new());
    let (mut rows, mut cells) = (RepeatedItems::default(), RepeatedItems::default());
    let (mut total_bytes, mut width, mut row_repeat_count) = (0_u64, 0, 1);
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer)? {
            Event::Start(element) if element.name().0 == "table:table-row" => {
                row_repeat_count = get_repeat_count(&element, "table:number-rows-repeated");
            }
            Event::Start(element)
                if matches!(element.name().0, "table:table-cell" | "table:covered-table-cell") =>
            {
                let span = reader.read_to_end_into(element.name(), &mut cell_buffer)?;
                let mut attributes = element.attributes();
                let values = attributes.with_checks(false).flatten();
                let values =
                    values.filter(|it| it.key.0.contains("value") || it.key.0 == "table:formula");
                let value_bytes: usize = values.map(|attribute| attribute.value.len()).sum();
                let repeat_count = get_repeat_count(&element, "table:number-columns-repeated");
                cells.add_items(repeat_count, span.end - span.start + value_bytes as u64);
            }
            Event::End(element) if element.name().0 == "table:table-row" => {
                let cells = std::mem::take(&mut cells);
                width = cells.used_count.max(width);
                rows.add_items(row_repeat_count, cells.content_bytes);
            }
            Event::End(element) if element.name().0 == "table:table" => {
                let rows = std::mem::take(&mut rows);
                let position_count = rows.used_count.saturating_mul(std::mem::take(&mut width));
                let position_bytes = position_count.saturating_mul(BYTES_PER_POSITION);
                total_bytes =
                    total_bytes.saturating_add(position_bytes).saturating_add(rows.content_bytes);
            }
            Event::Eof => return Ok(total_bytes),
            _ => {}
        }
    }
}
