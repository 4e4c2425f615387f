//! Generates documents, indexes, filters and sorts from so few paths and values that filters match.

use std::ops::{Deref, DerefMut};
use std::sync::LazyLock;

use bson::{Bson, DateTime, Document, bson, doc};

use crate::Input;
use crate::values::{create_regex, list_sample_values};

const PATHS: [&str; 10] = ["a", "a", "a", "b", "b", "c", "c.x", "c.y", "c.0", "c.0.x"];
const TEXTS: [&str; 8] = ["", "a", "a/b", "a/b/c", "/a/b/", "a/bc", "b/a/b", "a//b/c/d"];
const PATTERNS: [&str; 7] = ["^a", "^a/b", "/b/", "/b", "^a/b$", "^a/?b", "^A|b"];
const TEXT_PARTS: [&str; 7] = ["a", "/", "b", "/b", "A", "\0", "\n"];
const PATTERN_PARTS: [&str; 16] =
    ["^", "a", "b", "/", "/b", "$", ".", "*", "?", "|", "(a)", "[^a]", "\\/", "\\A", "{0}", "\n"];

static SAMPLE_VALUES: LazyLock<Vec<Bson>> = LazyLock::new(list_sample_values);

/// The distribution of a [`QueryGenerator`].
#[derive(Clone, Copy)]
pub struct QueryConfig {
    /// Ids are in `0..id_count`.
    pub id_count: i32,
    /// One value in `nesting_period` is an array or a document.
    pub nesting_period: usize,
    /// Adds rare values, operators and index options, which the database may reject.
    pub has_edge_cases: bool,
}

/// A generator for a collection that has a tree index named `tree` on `parent`, and a closure index
/// named `closure` on `parents`. It dereferences to its [`Input`].
pub struct QueryGenerator<'a> {
    input: Input<'a>,
    config: QueryConfig,
}

impl<'a> Deref for QueryGenerator<'a> {
    type Target = Input<'a>;

    fn deref(&self) -> &Self::Target {
        &self.input
    }
}

impl DerefMut for QueryGenerator<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.input
    }
}

impl<'a> QueryGenerator<'a> {
    /// Reads choices from `bytes`.
    pub fn new(bytes: &'a [u8], config: QueryConfig) -> Self {
        Self { input: Input::new(bytes), config }
    }

    /// As [`Input::generate_list`], but `generate_item` receives this generator.
    pub fn generate_list<T>(
        &mut self,
        max_length: usize,
        generate_item: impl Fn(&mut Self) -> T,
    ) -> Vec<T> {
        (0..self.choose_index(max_length + 1)).map(|_| generate_item(self)).collect()
    }

    /// Returns a path that documents may have.
    pub fn choose_path(&mut self) -> &'static str {
        self.choose_item(&PATHS)
    }

    /// Returns an id, with uniform probability.
    pub fn choose_id(&mut self) -> i32 {
        self.input.choose_integer(self.config.id_count)
    }

    /// Prefers low ids, which have many descendants.
    fn choose_low_id(&mut self) -> i32 {
        self.choose_id() >> self.choose_index(6)
    }

    fn is_edge_case(&mut self) -> bool {
        self.config.has_edge_cases && self.is_one_in(4)
    }

    fn generate_text(&mut self) -> String {
        if self.is_edge_case() {
            return self.generate_list(4, |it| it.choose_item(&TEXT_PARTS)).concat();
        }
        self.choose_item(&TEXTS).into()
    }

    fn generate_scalar(&mut self) -> Bson {
        if self.is_edge_case() {
            return match self.choose_index(3) {
                0 => self.choose_item(&[-0.0, 9007199254740992.0]).into(),
                1 => self.choose_item(&[(1 << 53) + 1, i64::MAX, i64::MIN]).into(),
                _ => self.choose_item(&SAMPLE_VALUES),
            };
        }
        match self.choose_index(24) {
            0 | 1 => Bson::Null,
            2 => self.choose_item(&[f64::NAN, 1.0, 2.5, f64::INFINITY]).into(),
            3 => self.choose_item(&[Bson::MinKey, Bson::MaxKey, true.into(), Bson::Int64(2)]),
            4 => DateTime::from_millis(self.choose_integer(3).into()).into(),
            5..10 => self.generate_text().into(),
            _ => self.choose_integer(5).into(),
        }
    }

    /// Returns a value with up to `depth` levels of nesting.
    pub fn generate_value(&mut self, depth: u32) -> Bson {
        match self.input.choose_index(2 * self.config.nesting_period) {
            1 if depth > 0 => self.generate_list(3, |it| it.generate_value(depth - 1)).into(),
            2 if depth > 0 => self.generate_subdocument(depth - 1),
            _ => self.generate_scalar(),
        }
    }

    /// Also returns values that are not valid operands.
    fn generate_stored_value(&mut self, depth: u32) -> Bson {
        match self.input.choose_index(60 * self.config.nesting_period) {
            1 => Bson::Undefined,
            2 => Bson::Symbol("a/b".into()),
            3 => create_regex("^a", ""),
            _ => self.generate_value(depth),
        }
    }

    fn generate_fields(&mut self, names: [&str; 2], depth: u32) -> Document {
        let mut document = Document::new();
        for name in names {
            if !self.is_one_in(6) {
                document.insert(name, self.generate_stored_value(depth));
            }
        }
        document
    }

    fn generate_subdocument(&mut self, depth: u32) -> Bson {
        let second_name = if self.is_edge_case() { "0" } else { "y" };
        self.generate_fields(["x", second_name], depth).into()
    }

    /// Returns a document whose parents have lower ids than `id`, so there is no cycle.
    pub fn generate_document(&mut self, id: i32) -> Document {
        let choose_parent = |it: &mut Self| match id {
            0 => None,
            _ if it.is_edge_case() => it.is_one_in(2).then(|| it.choose_integer(id)),
            _ => Some(id / 4 + it.choose_integer(id / 2 - id / 4 + 1)),
        };
        let parents: Vec<_> = self.generate_list(2, choose_parent).into_iter().flatten().collect();
        let mut document = doc! { "_id": id, "parent": choose_parent(self), "parents": parents };
        document.extend(self.generate_fields(["a", "b"], 2));
        if !self.is_edge_case() {
            let value = match self.input.choose_index(self.config.nesting_period.max(3)) {
                0 => self.generate_list(3, |it| it.generate_subdocument(1)).into(),
                1 => self.generate_value(2),
                _ => self.generate_subdocument(1),
            };
            document.insert("c", value);
        }
        document
    }

    /// Returns the definition of an ordered, prefix or interval index.
    pub fn generate_index(&mut self) -> Document {
        let (first, second) = (self.choose_path(), self.choose_path());
        let directions = [self.choose_item(&[1, -1]), self.choose_item(&[1, -1])];
        let kind = self.choose_index(9);
        let mut index = match kind {
            0 if self.is_edge_case() => doc! { "key": { first: "prefix" }, "separator": "/b" },
            0 => doc! { "key": { first: "prefix" } },
            1 if self.is_edge_case() => doc! { "key": { first: "interval", second: "interval" } },
            1 => doc! { "key": { "a": "interval", "b": "interval" } },
            2 => doc! { "key": { "c.x": directions[0], "c.y": directions[1] } },
            3..6 => doc! { "key": { first: directions[0], second: directions[1] } },
            _ => doc! { "key": { first: directions[0] } },
        };
        if self.is_edge_case() {
            index.insert(self.choose_item(&["unique", "deferred"]), true);
        }
        if kind >= 2 || self.is_edge_case() {
            match self.choose_index(6) {
                1 => index.insert("sparse", true),
                2 => index
                    .insert("partialFilterExpression", doc! { second: self.generate_operators(0) }),
                _ => None,
            };
        }
        index
    }

    pub(crate) fn generate_operators(&mut self, depth: u32) -> Document {
        let mut operators = if self.is_edge_case() {
            self.generate_rare_operator()
        } else {
            self.generate_operator(depth)
        };
        if self.is_one_in(3) {
            let bound =
                if self.is_edge_case() { "$gte" } else { self.choose_item(&["$lt", "$lte"]) };
            operators.insert(bound, self.generate_scalar());
        }
        operators
    }

    fn generate_rare_operator(&mut self) -> Document {
        match self.choose_index(4) {
            0 => doc! { "$ne": self.generate_value(1) },
            1 => {
                doc! { self.choose_item(&["$nin", "$all"]): self.generate_list(3, |it| it.generate_value(1)) }
            }
            2 => doc! { self.choose_item(&["$size", "$type"]): self.choose_item(&[1, 2, 4, 10]) },
            _ => {
                let pattern = self.generate_list(4, |it| it.choose_item(&PATTERN_PARTS)).concat();
                doc! { "$regex": create_regex(&pattern, self.choose_item(&["", "", "i", "m", "x", "s"])) }
            }
        }
    }

    fn generate_operator(&mut self, depth: u32) -> Document {
        match self.choose_index(if depth > 0 { 20 } else { 14 }) {
            0..4 => doc! { "$eq": self.generate_value(1) },
            4..8 => {
                doc! { self.choose_item(&["$gt", "$gte", "$lt", "$lte"]): self.generate_value(1) }
            }
            8 | 9 => doc! { "$in": self.generate_list(4, |it| it.generate_value(1)) },
            10 => doc! { "$all": self.generate_list(3, Self::generate_scalar) },
            11 => doc! { "$exists": !self.is_one_in(4) },
            12 => {
                let pattern = self.choose_item(&PATTERNS);
                doc! { "$regex": create_regex(pattern, self.choose_item(&["", "", "i", "m"])) }
            }
            13 => {
                let operator =
                    doc! { self.choose_item(&["$under", "$above"]): self.generate_text() };
                self.add_depth_bounds(operator)
            }
            14 => doc! { "$not": self.generate_operators(depth - 1) },
            15 => doc! { "$in": [create_regex("^a/", ""), self.generate_scalar()] },
            16 | 17 => doc! { "$elemMatch": self.generate_operators(depth - 1) },
            _ => self.generate_element_match(depth - 1),
        }
    }

    fn generate_element_match(&mut self, depth: u32) -> Document {
        doc! { "$elemMatch": { "x": self.generate_operators(depth), "y": self.generate_operators(0) } }
    }

    fn add_depth_bounds(&mut self, mut operators: Document) -> Document {
        if self.is_one_in(3) {
            operators.insert("$minDepth", self.choose_integer(3));
        }
        if self.is_one_in(3) {
            let max_depth = self.choose_integer(2) + if self.is_edge_case() { 0 } else { 2 };
            operators.insert("$maxDepth", max_depth);
        }
        operators
    }

    fn generate_hierarchy_clause(&mut self) -> Document {
        let path = if self.is_edge_case() {
            "parents"
        } else {
            self.choose_item(&["_id", "_id", "_id", "a", "parent"])
        };
        let operator = self.choose_item(&["$descendantOf", "$subtreeOf", "$ancestorOf"]);
        let start_ids = self.generate_list(2, Self::choose_low_id);
        let operators =
            doc! { operator: start_ids, "$index": self.choose_item(&["tree", "closure"]) };
        doc! { path: self.add_depth_bounds(operators) }
    }

    fn generate_clause(&mut self, depth: u32) -> Document {
        match self.choose_index(if depth > 0 { 16 } else { 13 }) {
            0 if self.is_one_in(2) => doc! { "_id": self.choose_low_id() },
            0 => {
                doc! { self.choose_item(&["_id", "parent", "parents"]): self.generate_operators(0) }
            }
            1 | 2 => self.generate_hierarchy_clause(),
            3 => doc! { "c": self.generate_element_match(0) },
            4..13 => doc! { self.choose_path(): self.generate_operators(1) },
            _ => {
                let branches = [self.generate_filter(depth - 1), self.generate_filter(depth - 1)];
                doc! { self.choose_item(&["$or", "$or", "$nor"]): branches.to_vec() }
            }
        }
    }

    /// Returns a filter with up to `depth` levels of `$or` and `$nor`.
    pub fn generate_filter(&mut self, depth: u32) -> Document {
        if self.is_edge_case() {
            return if self.is_one_in(2) {
                doc! {}
            } else {
                self.generate_clause(depth)
            };
        }
        let clause_count = self.choose_item(&[1, 1, 2, 2, 3]);
        doc! { "$and": (0..clause_count).map(|_| self.generate_clause(depth)).collect::<Vec<_>>() }
    }

    /// Returns a sort by up to two fields.
    pub fn generate_sort(&mut self) -> Document {
        let fields = self.generate_list(2, |it| {
            let field = it.choose_item(&["a", "a", "b", "c.x", "c.y", "_id", "$tree"]);
            (field.to_owned(), bson!(it.choose_item(&[1, -1])))
        });
        fields.into_iter().collect()
    }
}
