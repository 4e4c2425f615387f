//! Opens a plan's access paths as one stream of row ids.

use std::cell::Cell;
use std::rc::Rc;

use cladedb_index::{Direction, ReadContext, Result, RowList, RowSet};
use smallvec::SmallVec;

use super::intersection::{Intersection, ProbeInput};
use super::merge::{SortKeyEncoder, SortedMerge};
use super::reverse::reverse_rows;
use super::row_budget::BudgetedStream;
use super::union::Union;
use crate::planner::binder::{BoundTraversals, make_listing_error};
use crate::planner::candidate_plan::{
    AccessMethod, AccessPath, CandidatePlan, IntersectMethod, SubPlan,
};
use crate::planner::cost;
use crate::planner::row_stream::BoxedRowIdStream;
use crate::query::Sort;

pub(super) struct OperatorBuilder<'o, 'a> {
    pub context: ReadContext<'a>,
    pub sort: Option<&'o Sort>,
    pub traversals: &'o BoundTraversals<'a>,
    pub index_probes: SmallVec<[(usize, u64); 1]>,
    pub listed_ids: u64,
    /// Present if the plan has a row budget.
    pub is_over_budget: Option<Rc<Cell<bool>>>,
}

impl<'a> OperatorBuilder<'_, 'a> {
    /// The rows of a plan, unless it is a scan.
    pub fn open_plan(
        &mut self,
        access_paths: &mut [AccessPath<'a>],
        plan: &CandidatePlan,
    ) -> Result<Option<BoxedRowIdStream<'a>>> {
        let Some(driving_input) = plan.driving_input else { return Ok(None) };
        let driving_rows = access_paths[driving_input].properties.rows as f64;
        let mut driving_input = self.open_access_path(&mut access_paths[driving_input])?;
        if let Some(remaining_rows) = plan.row_budget {
            let is_exceeded = Rc::clone(self.is_over_budget.insert(Rc::default()));
            driving_input =
                Box::new(BudgetedStream { input: driving_input, remaining_rows, is_exceeded });
        }
        let probe_inputs = self.open_probe_inputs(access_paths, plan, driving_rows)?;
        Ok(Some(if probe_inputs.is_empty() {
            driving_input
        } else {
            Box::new(Intersection::new(driving_input, probe_inputs))
        }))
    }

    /// Opens the probe inputs that are streams, and adds the others to `index_probes`.
    #[inline]
    pub fn open_probe_inputs(
        &mut self,
        access_paths: &mut [AccessPath<'a>],
        plan: &CandidatePlan,
        driving_rows: f64,
    ) -> Result<Vec<ProbeInput<'a>>> {
        let mut probe_inputs = Vec::new();
        for &(access_path, method) in &plan.probe_inputs {
            let access_path = &mut access_paths[access_path];
            match (method, &access_path.access_method) {
                (IntersectMethod::IndexProbe, AccessMethod::Traversal(traversal, _)) => {
                    self.index_probes.push((*traversal, access_path.properties.settled))
                }
                (IntersectMethod::Leapfrog, _) => {
                    let is_driving_input_sparse =
                        driving_rows * cost::LEAPFROG_SEEK < access_path.cost;
                    probe_inputs.push(ProbeInput::new_leapfrog(
                        self.open_access_path(access_path)?,
                        is_driving_input_sparse,
                    ));
                }
                _ => probe_inputs.push(ProbeInput::build_set(self.open_access_path(access_path)?)?),
            }
        }
        Ok(probe_inputs)
    }

    fn open_branches(&mut self, sub_plans: Vec<SubPlan<'a>>) -> Result<Vec<BoxedRowIdStream<'a>>> {
        let open_branch = |mut branch: SubPlan<'a>| {
            let stream = self.open_plan(&mut branch.access_paths, &branch.plan)?;
            stream.ok_or_else(|| make_listing_error("$or"))
        };
        sub_plans.into_iter().map(open_branch).collect()
    }

    fn open_access_path(
        &mut self,
        access_path: &mut AccessPath<'a>,
    ) -> Result<BoxedRowIdStream<'a>> {
        match std::mem::replace(&mut access_path.access_method, AccessMethod::Taken) {
            AccessMethod::Offer(offer, listed_ids) => {
                self.listed_ids += listed_ids.unwrap_or(0);
                offer.open()
            }
            AccessMethod::Traversal(traversal, Direction::Ascending) => {
                self.traversals.0[traversal].rows()
            }
            AccessMethod::Traversal(traversal, Direction::Descending) => {
                reverse_rows(self.traversals.0[traversal].rows()?)
            }
            AccessMethod::DepthFirst(tree, direction) => {
                tree.forest.depth_first(tree.context, direction)
            }
            AccessMethod::IdLookup(_, row) => {
                Ok(Box::new(RowList::new(row.into_iter().collect(), access_path.properties.rows)))
            }
            AccessMethod::Union(sub_plans) => {
                Ok(Box::new(Union::new(self.open_branches(sub_plans)?)))
            }
            AccessMethod::Merge(sub_plans) => {
                let encoder = SortKeyEncoder {
                    sort: self.sort.cloned().unwrap_or_default(),
                    tree: None,
                    text: None,
                };
                let branches = self.open_branches(sub_plans)?;
                SortedMerge::open(encoder, self.context, branches, Some(RowSet::new()))
            }
            AccessMethod::Taken => Err(make_listing_error(access_path.index)),
        }
    }
}
