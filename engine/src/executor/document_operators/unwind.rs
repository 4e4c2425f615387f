//! `$unwind`.

use std::ops::Range;

use bson::spec::ElementType;
use cladedb_index::{DocRef, Result, ValueRef};

use super::operator::{BoxedOperator, DocumentOperator};
use crate::query::pipeline::Unwind;

pub(in crate::executor) struct UnwindOperator<'a> {
    input: BoxedOperator<'a>,
    unwind: Unwind,
    /// The type of each element, and where its payload is in that of the current array.
    elements: Vec<(ElementType, Range<usize>)>,
    next: usize,
    out: Vec<u8>,
}

impl<'a> UnwindOperator<'a> {
    pub fn new(input: BoxedOperator<'a>, unwind: Unwind) -> Self {
        Self { input, unwind, elements: Vec::new(), next: 0, out: Vec::new() }
    }
}

impl DocumentOperator for UnwindOperator<'_> {
    fn advance(&mut self) -> Result<bool> {
        while self.next == self.elements.len() {
            if !self.input.advance()? {
                return Ok(false);
            }
            let document = self.input.current();
            let array = self.unwind.path.get(document).unwrap_or(ValueRef::NULL);
            let locate = |element: ValueRef<'_>| {
                let start = element.payload().as_ptr().addr() - array.payload().as_ptr().addr();
                (element.element_type(), start..start + element.payload().len())
            };
            self.elements.clear();
            self.elements.extend(array.as_array().into_iter().flatten().map(locate));
            self.next = 0;
            if self.elements.is_empty() && self.unwind.write_whole(document, &mut self.out)? {
                return Ok(true);
            }
        }
        let (document, (element_type, byte_range)) =
            (self.input.current(), &self.elements[self.next]);
        let array = self.unwind.path.get(document).unwrap_or(ValueRef::NULL);
        let element = ValueRef::new(*element_type, &array.payload()[byte_range.clone()]);
        self.unwind.write_element(document, element, self.next, &mut self.out)?;
        self.next += 1;
        Ok(true)
    }

    fn current(&self) -> DocRef<'_> {
        DocRef::stored(&self.out)
    }
}
