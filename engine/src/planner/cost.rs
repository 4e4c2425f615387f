//! The cost model. Costs are approximate nanoseconds, and only their ratios matter.
//!
//! Row counts come from the indexes. Predicates on different access paths are assumed independent.

use cladedb_index::offer::{MAX_CONDITIONS, ScanProperties};
use smallvec::SmallVec;

use super::candidate_plan::{
    AccessMethod, AccessPath, CandidatePlan, IntersectMethod, RequiredProperties, make_low_bit_mask,
};
use crate::catalog::IndexEntry;

/// A search of a tree.
pub(crate) const SEEK: f64 = 300.0;
/// A search that starts from a cursor nearby.
pub(crate) const LEAPFROG_SEEK: f64 = 80.0;
/// The next entry of an index.
pub(crate) const KEY: f64 = 5.0;
/// Adding a row to a set, or looking it up there.
pub(crate) const SET_ROW: f64 = 4.0;
/// Asking a hierarchy whether it reaches a row.
pub(crate) const INDEX_PROBE: f64 = 150.0;
/// Asking it about an id, which takes a look-up first.
pub(crate) const ID_TEST: f64 = 300.0;
/// Testing a document against one branch of an `$or`.
pub(crate) const BRANCH_TEST: f64 = 15.0;
/// Listing an id of a hierarchy, and encoding it as a key.
pub(crate) const LISTED_ID: f64 = 150.0;
/// A document next to the last one.
pub(crate) const NEAR_DOCUMENT: f64 = 15.0;
/// A document anywhere.
pub(crate) const FAR_DOCUMENT: f64 = 120.0;
/// Testing a document against what is left of the filter.
pub(crate) const TEST: f64 = 40.0;
/// Making a document's sort key, and its share of the sort.
pub(crate) const SORT: f64 = 80.0;
/// Work that costs less to do than to plan.
pub(crate) const NEGLIGIBLE: f64 = 10_000.0;

/// Costs, in the time that a scan takes to test one document.
pub(crate) const JOIN_PLANNING_COST: u64 = 30;

pub(crate) const JOIN_SEEK_COST: u64 = 8;

pub(crate) const JOIN_HASHING_COST: u64 = 4;

/// The fraction of documents taken to pass a clause that no index has counted.
const DEFAULT_SELECTIVITY: f64 = 0.3;

/// Matches are skewed, so the first few may come this many times later than under a uniform distribution.
const LIMIT_SKEW_FACTOR: f64 = 4.0;

pub(super) struct CostModel<'c, 'a> {
    pub access_paths: &'c [AccessPath<'a>],
    clauses: usize,
    documents: f64,
    required: &'c RequiredProperties<'c>,
    /// About how many documents match.
    matches: f64,
}

impl<'c, 'a> CostModel<'c, 'a> {
    pub fn new(
        access_paths: &'c [AccessPath<'a>],
        clauses: usize,
        documents: u64,
        required: &'c RequiredProperties<'c>,
    ) -> Self {
        let mut cost_model =
            Self { access_paths, clauses, documents: documents as f64, required, matches: 0.0 };
        if required.limit.is_some() || !required.sort.is_empty() || required.needs_row_order {
            let (mut known, mut matches) = (0, cost_model.documents);
            for access_path in cost_model
                .sort_by_selectivity()
                .into_iter()
                .map(|access_path| &access_paths[access_path])
            {
                if access_path.properties.used & !known != 0
                    && access_path.properties.used & known == 0
                {
                    known |= access_path.properties.used;
                    matches *= cost_model.get_selectivity(access_path);
                }
            }
            let unknown = (make_low_bit_mask(clauses) & !known).count_ones();
            cost_model.matches = matches * DEFAULT_SELECTIVITY.powi(unknown as i32);
        }
        cost_model
    }

    pub fn sort_by_selectivity(&self) -> SmallVec<[usize; 4]> {
        let mut order: SmallVec<[usize; 4]> = (0..self.access_paths.len()).collect();
        order.sort_unstable_by_key(|access_path| {
            (self.access_paths[*access_path].properties.rows, *access_path)
        });
        order
    }

    pub fn get_selectivity(&self, access_path: &AccessPath<'_>) -> f64 {
        (access_path.properties.rows as f64 / self.documents.max(1.0)).min(1.0)
    }

    pub fn plan_scan(&self) -> CandidatePlan {
        self.estimate_cost(CandidatePlan {
            driving_input: None,
            probe_inputs: SmallVec::new(),
            rows: self.documents,
            used: 0,
            settled: 0,
            sorted_fields: 0,
            needs_sort: false,
            scan_after: None,
            row_budget: None,
            listing_cost: 0.0,
            setup_cost: 0.0,
            cost: 0.0,
        })
    }

    pub fn plan_from_access_path(&self, driving_input: usize) -> CandidatePlan {
        let access_path = &self.access_paths[driving_input];
        self.estimate_cost(CandidatePlan {
            driving_input: Some(driving_input),
            probe_inputs: SmallVec::new(),
            rows: access_path.properties.rows as f64,
            used: access_path.properties.used,
            settled: access_path.properties.settled,
            sorted_fields: access_path.properties.sorted_fields,
            needs_sort: false,
            scan_after: None,
            row_budget: None,
            listing_cost: access_path.cost,
            setup_cost: 0.0,
            cost: 0.0,
        })
    }

    pub fn add_probe_input(
        &self,
        plan: &CandidatePlan,
        driving_input: &AccessPath<'_>,
        position: usize,
        method: IntersectMethod,
    ) -> Option<CandidatePlan> {
        let access_path = &self.access_paths[position];
        let (setup, running) = match method {
            IntersectMethod::Leapfrog
                if driving_input.properties.rows_ascend && access_path.properties.rows_ascend =>
            {
                (0.0, access_path.cost.min(plan.rows * LEAPFROG_SEEK))
            }
            IntersectMethod::SetProbe => (
                access_path.cost + access_path.properties.rows as f64 * SET_ROW,
                plan.rows * SET_ROW,
            ),
            IntersectMethod::IndexProbe
                if matches!(access_path.access_method, AccessMethod::Traversal(..))
                    && !self.required.is_branch =>
            {
                (0.0, plan.rows * INDEX_PROBE)
            }
            _ => return None,
        };
        let mut plan = plan.clone();
        plan.probe_inputs.push((position, method));
        // An access path that repeats a condition tells little that is new.
        let selectivity = self.get_selectivity(access_path);
        plan.rows *= if access_path.properties.used & plan.used == 0 {
            selectivity
        } else {
            selectivity.max(DEFAULT_SELECTIVITY)
        };
        plan.used |= access_path.properties.used;
        plan.settled |= access_path.properties.settled;
        plan.setup_cost += setup;
        plan.listing_cost += setup + running;
        Some(self.estimate_cost(plan))
    }

    pub fn estimate_cost(&self, mut plan: CandidatePlan) -> CandidatePlan {
        let (required, driving_input) = (
            self.required,
            plan.driving_input.map(|driving_input| &self.access_paths[driving_input]),
        );
        let untested = make_low_bit_mask(self.clauses) & !plan.settled;
        let is_settled = untested == 0 && self.clauses <= MAX_CONDITIONS;
        let is_known = plan.probe_inputs.is_empty()
            && driving_input.is_none_or(|access_path| access_path.properties.is_counted);
        if required.is_count && is_settled && is_known {
            return CandidatePlan { cost: 0.0, ..plan };
        }

        let is_near = driving_input
            .is_none_or(|access_path| access_path.is_clustered && plan.probe_inputs.is_empty());
        let mut cost_per_row = if is_near { NEAR_DOCUMENT } else { FAR_DOCUMENT };
        if !is_settled {
            let unused = self
                .access_paths
                .iter()
                .filter(|access_path| access_path.properties.used & !plan.used != 0);
            let extra = unused
                .map(|access_path| access_path.estimate_predicate_cost(plan.rows))
                .fold(0.0, f64::max);
            cost_per_row += TEST + extra;
        } else if required.is_count {
            cost_per_row = 0.0;
        }
        let mut running = plan.listing_cost - plan.setup_cost + plan.rows * cost_per_row;

        let is_sorted = if required.sort.is_empty() {
            !required.needs_row_order
                || driving_input.is_none_or(|access_path| access_path.properties.rows_ascend)
        } else {
            driving_input.is_some_and(|access_path| required.is_ordered_by(&access_path.properties))
        };
        plan.needs_sort = !is_sorted;
        let mut sorting = if is_sorted { 0.0 } else { self.matches * SORT };
        // A scan is costed for its worst case: its matches may all come last.
        let stops_early = if required.sort.is_empty() {
            driving_input.is_some() && is_sorted
        } else {
            plan.sorted_fields > 0
        };
        if let Some(limit) = required.limit.filter(|_| stops_early && required.reads_whole_input) {
            // Even in the worst case, an exact and ordered plan fetches only its results.
            if is_settled && is_sorted {
                running -= (plan.rows - limit as f64).max(0.0) * cost_per_row;
            }
        } else if let Some(limit) = required.limit.filter(|_| stops_early) {
            let skew_factor =
                if is_settled && is_sorted && is_known { 1.0 } else { LIMIT_SKEW_FACTOR };
            let selectivity = (skew_factor * limit as f64 / self.matches.max(1.0)).min(1.0);
            (running, sorting) = (running * selectivity, sorting * selectivity);
        }
        // A scan starts with a search, as any other access path does.
        plan.cost = plan.setup_cost + running + sorting + driving_input.map_or(SEEK, |_| 0.0);
        plan
    }
}

impl<'a> AccessPath<'a> {
    /// What it costs beyond a plain test to check this access path's clause on one of `documents`.
    pub fn estimate_predicate_cost(&self, documents: f64) -> f64 {
        // Once that pays, a hierarchy's ids are listed into a set.
        let of_ids = |ids: u64| ID_TEST.min(ids as f64 * LISTED_ID / documents.max(1.0));
        match &self.access_method {
            AccessMethod::Traversal(..) => of_ids(self.properties.rows),
            AccessMethod::Offer(_, Some(ids)) => of_ids(*ids),
            AccessMethod::Union(branches) | AccessMethod::Merge(branches) => {
                branches.len() as f64 * BRANCH_TEST
            }
            _ => 0.0,
        }
    }

    pub fn from_hierarchy(
        index: &'a IndexEntry,
        access_method: AccessMethod<'a>,
        properties: ScanProperties,
        is_clustered: bool,
    ) -> Self {
        let cost = SEEK + properties.rows as f64 * KEY;
        Self { index: &index.name, access_method, properties, cost, is_clustered }
    }
}

#[cfg(test)]
mod tests {
    use cladedb_index::offer::ScanProperties;

    use super::*;

    const DOCUMENT_COUNT: u64 = 100_000;

    /// An exact, counted access path of `row_count` rows for the conjunct at `position`.
    fn make_access_path(position: usize, row_count: u64) -> AccessPath<'static> {
        let mut properties = ScanProperties::default();
        (properties.rows, properties.is_counted) = (row_count, true);
        (properties.used, properties.settled) = (1 << position, 1 << position);
        AccessPath {
            index: "index",
            // Unlike a traversal, this adds no predicate cost to a scan.
            access_method: AccessMethod::Taken,
            properties,
            cost: SEEK + row_count as f64 * KEY,
            is_clustered: false,
        }
    }

    /// The costs of the index plan and of the scan, for one conjunct that `row_count` rows pass.
    fn estimate_costs(row_count: u64, required: &RequiredProperties<'_>) -> (f64, f64) {
        let access_paths = [make_access_path(0, row_count)];
        let model = CostModel::new(&access_paths, 1, DOCUMENT_COUNT, required);
        (model.plan_from_access_path(0).cost, model.plan_scan().cost)
    }

    #[test]
    fn index_beats_scan_only_at_low_selectivity() {
        let (index_cost, scan_cost) = estimate_costs(100, &RequiredProperties::default());
        assert!(index_cost < scan_cost);
        let (index_cost, scan_cost) = estimate_costs(90_000, &RequiredProperties::default());
        assert!(index_cost > scan_cost);
    }

    #[test]
    fn counted_exact_access_path_answers_count_at_zero_cost() {
        let required = RequiredProperties { is_count: true, ..RequiredProperties::default() };
        let (index_cost, scan_cost) = estimate_costs(90_000, &required);
        assert_eq!(index_cost, 0.0);
        assert!(scan_cost > 0.0);
    }

    #[test]
    fn limit_discounts_index_but_not_scan() {
        let unlimited = estimate_costs(50_000, &RequiredProperties::default());
        let required = RequiredProperties { limit: Some(10), ..RequiredProperties::default() };
        let limited = estimate_costs(50_000, &required);
        assert!(limited.0 < unlimited.0 / 1000.0);
        assert_eq!(limited.1, unlimited.1);
    }

    #[test]
    fn intersection_multiplies_selectivities_and_leapfrog_requires_row_order() {
        let access_paths = [make_access_path(0, 1000), make_access_path(1, 50_000)];
        let required = RequiredProperties::default();
        let model = CostModel::new(&access_paths, 2, DOCUMENT_COUNT, &required);
        let plan = model.plan_from_access_path(0);
        let intersect = |method| model.add_probe_input(&plan, &access_paths[0], 1, method);
        let intersection = intersect(IntersectMethod::SetProbe).unwrap();
        assert_eq!((intersection.rows, intersection.settled), (500.0, 0b11));
        assert!(intersect(IntersectMethod::Leapfrog).is_none());
    }
}
