//! Enumerates the plans over a list of access paths, and chooses the one with the lowest cost.

use cladedb_index::{Error, Result};

use super::candidate_plan::{AccessPath, CandidatePlan, IntersectMethod, RequiredProperties};
use super::cost;
use super::cost::CostModel;

/// The fraction of the fallback's cost that a plan may spend before the fallback replaces it.
const ROW_BUDGET_FRACTION: f64 = 0.5;

/// Before an unsorted query switches to a scan, it reads one in this many of its index's rows.
const INDEX_PHASE_DIVISOR: usize = 16;

const MIN_INDEX_PHASE_ROWS: usize = 128;

/// The plan that costs least.
pub(crate) fn choose_cheapest_plan(
    access_paths: &[AccessPath<'_>],
    clauses: usize,
    documents: u64,
    required: &RequiredProperties<'_>,
) -> CandidatePlan {
    let cost_model = CostModel::new(access_paths, clauses, documents, required);
    if let [access_path] = access_paths {
        let plan = cost_model.plan_from_access_path(0);
        // No scan costs less than this, unless it is a count that reads nothing.
        if access_path.properties.rows <= 1
            || clauses > 0 && plan.cost < documents as f64 * cost::NEAR_DOCUMENT
        {
            return plan;
        }
    }
    let mut best = cost_model.plan_scan();
    let mut must_leave_scan = required.is_forced || required.is_branch;
    for_each_plan(&cost_model, false, |plan| {
        if std::mem::take(&mut must_leave_scan) || plan.cost < best.cost {
            best = plan.clone();
        }
    });
    best
}

/// The plan of a query with a sort.
///
/// A plan that reads in the sort order is cheap only if matches come early, and a filter that
/// correlates with the order can put them last. So it gets a row budget, which bounds the total cost
/// by a constant multiple of the best worst case.
pub(crate) fn choose_sorted_plan(
    access_paths: &[AccessPath<'_>],
    clauses: usize,
    documents: u64,
    required: &RequiredProperties<'_>,
) -> CandidatePlan {
    let mut plan = choose_cheapest_plan(access_paths, clauses, documents, required);
    let (Some(driving_input), Some(limit)) = (plan.driving_input, required.limit) else {
        return plan;
    };
    let properties = &access_paths[driving_input].properties;
    let reads_only_results =
        !plan.needs_sort && properties.settled.trailing_ones() as usize >= clauses;
    if plan.sorted_fields == 0 || reads_only_results || required.reads_whole_input {
        return plan;
    }
    let worst_case = RequiredProperties { reads_whole_input: true, ..*required };
    let fallback = choose_cheapest_plan(access_paths, clauses, documents, &worst_case);
    if fallback.driving_input != plan.driving_input {
        let model = CostModel::new(access_paths, clauses, documents, &worst_case);
        let running_cost = model.estimate_cost(plan.clone()).cost - plan.setup_cost;
        let row_count = ROW_BUDGET_FRACTION * fallback.cost / running_cost * properties.rows as f64;
        let minimum = limit.saturating_add(MIN_INDEX_PHASE_ROWS as u64);
        let row_count = (row_count as u64).max(minimum);
        plan.row_budget = (row_count < properties.rows).then_some(row_count as usize);
    }
    plan
}

/// The plan of a query without a sort. `required` has no limit, and `row_limit` cannot change the
/// order of the results.
pub(crate) fn choose_unsorted_plan(
    access_paths: &[AccessPath<'_>],
    clauses: usize,
    documents: u64,
    required: &RequiredProperties<'_>,
    row_limit: Option<u64>,
) -> CandidatePlan {
    let mut plan = choose_cheapest_plan(access_paths, clauses, documents, required);
    if plan.driving_input.is_none() && !access_paths.is_empty() && plan.cost > cost::NEGLIGIBLE {
        // A scan is cheapest for the whole result, but its first match may come late. So the first
        // rows come from an index, whatever the limit is.
        let first = choose_cheapest_plan(
            access_paths,
            clauses,
            documents,
            &RequiredProperties { limit: Some(1), ..*required },
        );
        if first.driving_input.is_some() {
            let row_count = (first.rows as usize / INDEX_PHASE_DIVISOR).max(MIN_INDEX_PHASE_ROWS);
            plan = CandidatePlan { scan_after: Some(row_count), cost: plan.cost, ..first };
        }
    } else if row_limit.is_some() && plan.setup_cost > 0.0 {
        // Building a row set may not pay for a few results. Intersections keep the driving input's order.
        let (required, driving_input) =
            (RequiredProperties { limit: row_limit, ..*required }, plan.driving_input);
        for_each_plan(
            &CostModel::new(access_paths, clauses, documents, &required),
            false,
            |other| {
                if other.driving_input == driving_input && other.cost < plan.cost {
                    plan = other.clone();
                }
            },
        );
    }
    plan
}

/// The scan and then every other plan. Unless `is_exhaustive`, a probe input is added only if it lowers the cost.
pub(crate) fn enumerate_plans(
    access_paths: &[AccessPath<'_>],
    clauses: usize,
    documents: u64,
    required: &RequiredProperties<'_>,
    is_exhaustive: bool,
) -> Vec<CandidatePlan> {
    let cost_model = CostModel::new(access_paths, clauses, documents, required);
    let mut plans = vec![cost_model.plan_scan()];
    for_each_plan(&cost_model, is_exhaustive, |plan| plans.push(plan.clone()));
    plans
}

/// The plan that `{"$plan": number}` asks for.
pub(crate) fn select_numbered_plan(
    plans: Vec<CandidatePlan>,
    number: u64,
) -> Result<CandidatePlan> {
    let count = plans.len();
    plans.into_iter().nth(number.try_into().unwrap_or(usize::MAX)).ok_or_else(|| {
        Error::IndexNotFound(format!("there is no plan {number}: the query has {count}"))
    })
}

fn for_each_plan(
    cost_model: &CostModel<'_, '_>,
    is_exhaustive: bool,
    mut visit: impl FnMut(&CandidatePlan),
) {
    let selectivity_order = cost_model.sort_by_selectivity();
    for (driving_input, access_path) in cost_model.access_paths.iter().enumerate() {
        let mut plan = cost_model.plan_from_access_path(driving_input);
        visit(&plan);
        for &probe_input in &selectivity_order {
            if cost_model.access_paths[probe_input].properties.used & !plan.used == 0 {
                continue;
            }
            let methods =
                [IntersectMethod::Leapfrog, IntersectMethod::SetProbe, IntersectMethod::IndexProbe]
                    .into_iter();
            let plans = methods.filter_map(|method| {
                cost_model.add_probe_input(&plan, access_path, probe_input, method)
            });
            let best = plans
                .inspect(|plan| {
                    if is_exhaustive {
                        visit(plan)
                    }
                })
                .min_by(|a, b| a.cost.total_cmp(&b.cost));
            if let Some(best) = best.filter(|best| is_exhaustive || best.cost < plan.cost) {
                plan = best;
            }
        }
        if !is_exhaustive && !plan.probe_inputs.is_empty() {
            visit(&plan);
        }
    }
}
