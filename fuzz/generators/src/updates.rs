//! Generates updates, expressions and pipeline stages.

use bson::{Bson, Document, bson, doc};

use crate::QueryGenerator;

impl QueryGenerator<'_> {
    /// Returns an update with one operator, which may be invalid.
    pub fn generate_update(&mut self) -> Document {
        let path = if self.is_one_in(6) {
            self.choose_item(&["a.$", "c.$[].x", "b.2"])
        } else {
            self.choose_path()
        };
        match self.choose_index(8) {
            0..4 => {
                let operators = ["$set", "$unset", "$inc", "$mul", "$min", "$push", "$addToSet"];
                doc! { self.choose_item(&operators): { path: self.generate_value(2) } }
            }
            4 => doc! { "$pull": { path: self.generate_operators(0) } },
            5 => doc! { "$rename": { path: self.choose_path() } },
            6 => doc! { "$push": { path: {
                "$each": self.generate_list(3, |it| it.generate_value(1)),
                self.choose_item(&["$slice", "$position", "$sort"]): self.choose_item(&[1, -1, i64::MIN, i64::MAX]),
            } } },
            _ => doc! { "$set": { self.choose_item(&["parent", "parents"]): self.choose_id() } },
        }
    }

    fn generate_expression(&mut self, depth: u32) -> Bson {
        const UNARY: [&str; 9] = [
            "$abs",
            "$size",
            "$first",
            "$reverseArray",
            "$toUpper",
            "$type",
            "$sum",
            "$avg",
            "$not",
        ];
        const BINARY: [&str; 14] = [
            "$add",
            "$subtract",
            "$multiply",
            "$divide",
            "$mod",
            "$cmp",
            "$ifNull",
            "$arrayElemAt",
            "$slice",
            "$concatArrays",
            "$concat",
            "$split",
            "$mergeObjects",
            "$max",
        ];
        match self.choose_index(if depth > 0 { 6 } else { 2 }) {
            0 => format!("${}", self.choose_path()).into(),
            1 => bson!({ "$literal": self.generate_value(1) }),
            2 => bson!({ self.choose_item(&UNARY): [self.generate_expression(depth - 1)] }),
            _ => {
                let operands =
                    [self.generate_expression(depth - 1), self.generate_expression(depth - 1)];
                bson!({ self.choose_item(&BINARY): operands.to_vec() })
            }
        }
    }

    /// Returns a stage whose result depends on nothing but its input, in order.
    pub fn generate_stage(&mut self) -> Document {
        match self.choose_index(5) {
            0 => doc! { "$set": { self.choose_path(): self.generate_expression(2) } },
            1 => doc! { "$unwind": format!("${}", self.choose_path()) },
            2 => doc! { "$match": self.generate_filter(1) },
            3 => doc! { "$project": { self.choose_path(): self.choose_integer(2) } },
            _ => {
                let accumulator = self.choose_item(&["$sum", "$avg", "$min", "$first", "$push"]);
                doc! { "$group": { "_id": null, "a": { accumulator: self.generate_expression(1) } } }
            }
        }
    }
}
