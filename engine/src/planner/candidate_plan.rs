//! Candidate plans for one execution, their access paths, and the properties that a query requires of them.
//!
//! A plan has a driving input, or is a scan. Each probe input drops rows before any document is
//! fetched. A plan refers to access paths by position, so it is valid only with its own list.

use cladedb_index::key::Collation;
use cladedb_index::offer::{MAX_CONDITIONS, Offer, ScanProperties};
use cladedb_index::{Direction, RowId};
use smallvec::SmallVec;

use super::binder::BoundForest;
use crate::query::SortField;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OutputKind {
    Documents,
    Count,
}

/// What a plan must deliver.
#[derive(Default)]
pub(crate) struct RequiredProperties<'q> {
    pub sort: &'q [(SortField, Direction)],
    /// The collation of `sort`, under which distinct ids can tie.
    pub sort_collation: Option<&'q Collation>,
    /// Whether the rows must ascend although `sort` is empty.
    pub needs_row_order: bool,
    pub limit: Option<u64>,
    /// Whether documents are needed only to test them.
    pub is_count: bool,
    /// Whether the plan must be a bare stream of rows, for a union.
    pub is_branch: bool,
    /// Whether a scan is the last resort, because of a hint.
    pub is_forced: bool,
    /// Whether to cost the worst case, in which the limit ends no input early.
    pub reads_whole_input: bool,
}

impl RequiredProperties<'_> {
    /// Whether rows with these properties follow the sort fields and then the row number.
    pub fn is_ordered_by(&self, properties: &ScanProperties) -> bool {
        let is_unique = |(field, _): &(SortField, Direction)| match field {
            SortField::Path(path) => path.is_id() && self.sort_collation.is_none(),
            SortField::Tree => true,
            SortField::TextScore => false,
        };
        properties.sorted_fields >= self.sort.len()
            && (properties.ties_ascend || properties.rows_ascend || self.sort.iter().any(is_unique))
    }
}

pub(crate) enum AccessMethod<'a> {
    /// The row whose `_id` the conjunct at this position fixes.
    IdLookup(usize, Option<RowId>),
    /// With the number of ids that a hierarchy listed for it.
    Offer(Offer<'a>, Option<u64>),
    /// The rows of the hierarchy operator with this number, in its own order or the reverse.
    Traversal(usize, Direction),
    DepthFirst(BoundForest<'a>, Direction),
    Union(Vec<SubPlan<'a>>),
    /// A union whose branches follow the sort order, and are merged in it.
    Merge(Vec<SubPlan<'a>>),
    Taken,
}

pub(crate) struct AccessPath<'a> {
    /// Empty for a union.
    pub index: &'a str,
    pub access_method: AccessMethod<'a>,
    pub properties: ScanProperties,
    /// The cost of listing all the rows.
    pub cost: f64,
    /// Whether rows that follow each other tend to be stored side by side.
    pub is_clustered: bool,
}

pub(crate) type AccessPaths<'a> = SmallVec<[AccessPath<'a>; 2]>;

/// How an access path drops rows of the driving input.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IntersectMethod {
    /// Both ascend, and each seeks to the next row of the other.
    Leapfrog,
    /// Its rows are collected into a set first.
    SetProbe,
    /// Its hierarchy is probed for each row.
    IndexProbe,
}

#[derive(Clone)]
pub(crate) struct CandidatePlan {
    /// A position among the access paths, or `None` for a scan.
    pub driving_input: Option<usize>,
    pub probe_inputs: SmallVec<[(usize, IntersectMethod); 2]>,
    /// The rows that are left after the probe inputs.
    pub rows: f64,
    pub used: u64,
    pub settled: u64,
    pub sorted_fields: usize,
    /// Whether the matches must be sorted, if only to order their ties.
    pub needs_sort: bool,
    /// The number of rows after which a scan of all other documents replaces the driving input.
    pub scan_after: Option<usize>,
    /// The number of driving rows after which the query restarts with the best worst-case plan.
    pub row_budget: Option<usize>,
    /// The cost of listing all those rows, of which `setup_cost` comes before the first.
    pub listing_cost: f64,
    pub setup_cost: f64,
    pub cost: f64,
}

/// A plan with the access paths that it refers to.
pub(crate) struct SubPlan<'a> {
    pub access_paths: AccessPaths<'a>,
    pub plan: CandidatePlan,
}

pub(crate) fn make_low_bit_mask(count: usize) -> u64 {
    if count < MAX_CONDITIONS { (1 << count) - 1 } else { u64::MAX }
}
