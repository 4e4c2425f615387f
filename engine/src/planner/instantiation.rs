//! Instantiates a [`PhysicalPlan`] for one execution: takes offers for the bound operands from the
//! snapshot, and chooses among the candidates by their row counts.

use cladedb_index::Result;
use smallvec::SmallVec;

use super::access_path::AccessPathEnumerator;
use super::binder::BoundQuery;
use super::candidate_plan::{
    AccessPaths, CandidatePlan, IntersectMethod, OutputKind, RequiredProperties,
};
use super::cost::CostModel;
use super::optimizer::{
    choose_cheapest_plan, choose_sorted_plan, choose_unsorted_plan, enumerate_plans,
    select_numbered_plan,
};
use super::physical_plan::PhysicalPlan;
use crate::catalog::CollectionEntry;
use crate::query::prepared::{Hint, Query};
use crate::query::{Conjunct, FieldPredicate, Sort};

#[derive(Clone, Copy)]
pub(crate) struct PlanningOptions {
    pub output_kind: OutputKind,
    /// Whether to describe the offers and list the alternatives. It does not affect the choice.
    pub is_explained: bool,
    /// Whether an earlier plan exceeded its [row budget](CandidatePlan::row_budget).
    pub is_fallback: bool,
}

/// The chosen candidate, whose access paths are in the caller's list.
pub(crate) struct PlanInstance {
    pub chosen: CandidatePlan,
    /// All the candidates, for `explain` only.
    pub candidates: Vec<CandidatePlan>,
    pub document_count: u64,
}

#[inline]
pub(crate) fn instantiate_plan<'a>(
    (query, plan): (&Query, &PhysicalPlan),
    collection: &'a CollectionEntry,
    bound: &BoundQuery<'a>,
    options: PlanningOptions,
    access_paths: &mut AccessPaths<'a>,
) -> Result<PlanInstance> {
    let storage = bound.source.storage;
    let document_count = collection.context(storage).document_count()?;
    let enumerator = AccessPathEnumerator {
        source: bound.source,
        collection,
        indexes: &plan.indexes,
        documents: document_count,
        traversals: &bound.traversals,
        tree: bound.tree,
        is_explained: options.is_explained,
        is_exhaustive: query.hint.is_some(),
    };
    let is_count = options.output_kind == OutputKind::Count;
    let sort = query.sort.as_ref().filter(|_| !is_count).map_or(&[][..], Sort::fields);
    let sort_collation = query.sort.as_ref().and_then(Sort::get_collation);
    let mut required =
        RequiredProperties { sort, sort_collation, is_count, ..RequiredProperties::default() };
    let conjunct_count = query.filter.clauses().len();

    let chosen = if collect_direct_paths(&enumerator, query, plan, &required, access_paths)? {
        let model = CostModel::new(access_paths, conjunct_count, document_count, &required);
        (1..access_paths.len()).fold(model.plan_from_access_path(0), |chosen, position| {
            let method = IntersectMethod::IndexProbe;
            model.add_probe_input(&chosen, &access_paths[0], position, method).unwrap_or(chosen)
        })
    } else {
        if let (Some(Hint::Index(_)), [hinted]) = (&query.hint, &plan.indexes[..]) {
            collection.indexes[usize::from(hinted.position)].require(storage)?;
        }
        let is_unsorted = sort.is_empty() && !is_count;
        required.needs_row_order = is_unsorted && plan.may_use_deferred_index;
        let is_plan_order_visible = is_unsorted && !required.needs_row_order;
        required.limit = query.get_row_limit().filter(|_| !is_plan_order_visible);
        required.is_forced = query.hint.is_some();
        required.reads_whole_input = options.is_fallback;
        let conjuncts: SmallVec<[_; 4]> = query.filter.clauses().iter().collect();
        enumerator.collect_access_paths(&conjuncts, conjunct_count, &required, access_paths)?;
        let (paths, documents) = (&access_paths[..], document_count);
        match query.hint {
            Some(Hint::Plan(number)) => select_numbered_plan(
                enumerate_plans(paths, conjunct_count, documents, &required, true),
                number,
            )?,
            _ if is_plan_order_visible => choose_unsorted_plan(
                paths,
                conjunct_count,
                documents,
                &required,
                query.get_row_limit(),
            ),
            None if !sort.is_empty() => {
                choose_sorted_plan(paths, conjunct_count, documents, &required)
            }
            _ => choose_cheapest_plan(paths, conjunct_count, documents, &required),
        }
    };
    let candidates = match options.is_explained {
        true => enumerate_plans(access_paths, conjunct_count, document_count, &required, false),
        false => Vec::new(),
    };
    Ok(PlanInstance { chosen, candidates, document_count })
}

/// Handles the queries whose costing would take as long as their execution: an equality on `_id`,
/// and a lone hierarchy operator. Returns whether this is one. The first access path is then the
/// driving input, and the others are probed for each row.
#[inline]
fn collect_direct_paths<'a>(
    enumerator: &AccessPathEnumerator<'a, '_>,
    query: &Query,
    plan: &PhysicalPlan,
    required: &RequiredProperties<'_>,
    access_paths: &mut AccessPaths<'a>,
) -> Result<bool> {
    let conjuncts = query.filter.clauses();
    if let Some(position) = plan.id_conjunct
        && let Conjunct::Field(_, FieldPredicate::Equals(id)) = &conjuncts[position]
    {
        access_paths.push(enumerator.make_id_lookup_path(position, id.as_ref(), required)?);
    } else if conjuncts.len() != 1
        // An index may know a count, and another may give an order.
        || required.is_count
        || !required.sort.is_empty()
        || query.hint.is_some()
    {
        return Ok(false);
    }
    enumerator.collect_unmeasured_traversals(conjuncts, access_paths);
    Ok(!access_paths.is_empty())
}
