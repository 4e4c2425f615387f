//! Collects a query's access paths: index offers, hierarchy traversals, and unions for `$or`.
//!
//! A conjunct is identified by its position, as a bit of [`ScanProperties::used`] and
//! [`ScanProperties::settled`]. Conjuncts past [`MAX_CONDITIONS`] are always in the residual filter.

use cladedb_index::offer::{Condition, MAX_CONDITIONS, Request, ScanProperties};
use cladedb_index::{Direction, DocBuilder, DocRef, Path, Result, ValueRef, offer};
use smallvec::SmallVec;

use super::binder::{BoundForest, BoundTraversals};
use super::candidate_plan::{
    AccessMethod, AccessPath, AccessPaths, RequiredProperties, SubPlan, make_low_bit_mask,
};
use super::cost;
use super::optimizer::choose_cheapest_plan;
use super::physical_plan::{RankedIndex, list_key_fields};
use super::row_stream::BATCH_ROWS;
use crate::catalog::{CollectionEntry, ExecutionContext, IndexEntry};
use crate::query::{Conjunct, FieldPredicate, SortField};

/// How many clauses from around an `$or` help to narrow each of its branches.
const OUTER_CLAUSES: usize = 8;

/// An `$or` with more branches than this is not merged in the sort order.
const MAX_MERGED_BRANCHES: usize = 16;

/// An offer that yields exactly the results, and at most this many, ends the search for others.
const MAX_DOMINANT_ROWS: u64 = 256;

/// The buffer size that is reserved for each listed id.
const LISTED_ID_BYTES: usize = 48;

/// What planning one query needs at every level of its filter.
pub(crate) struct AccessPathEnumerator<'a, 'p> {
    pub source: ExecutionContext<'a>,
    pub collection: &'a CollectionEntry,
    /// The indexes that may be used, in the order in which they are asked.
    pub indexes: &'p [RankedIndex],
    pub documents: u64,
    pub traversals: &'p BoundTraversals<'a>,
    pub tree: Option<BoundForest<'a>>,
    pub is_explained: bool,
    /// Whether to leave out no access path for its cost.
    pub is_exhaustive: bool,
}

impl<'a> AccessPathEnumerator<'a, '_> {
    /// `clauses` must all hold. Those from `own` on only help to narrow the others.
    pub fn collect_access_paths(
        &self,
        clauses: &[&Conjunct],
        own: usize,
        required: &RequiredProperties<'_>,
        access_paths: &mut AccessPaths<'a>,
    ) -> Result<()> {
        let clause_count = clauses.len();
        let clauses = &clauses[..clause_count.min(MAX_CONDITIONS)];
        let own = clauses.iter().enumerate().take(own);
        let mut order = SmallVec::<[_; 4]>::new();
        for (field, direction) in required.sort {
            let SortField::Path(path) = field else { break };
            order.push((path, *direction));
        }
        let mut conditions = SmallVec::<[_; 4]>::new();
        clauses.iter().for_each(|clause| conditions.push(clause.as_condition()));

        if !order.is_empty() || conditions.iter().any(|it| !matches!(it.test, offer::Test::Other)) {
            let request = self.make_request(&conditions, &order, required);
            let may_stop = !self.is_exhaustive && (!required.is_branch || order.is_empty());
            for (ranked, index) in self.indexes.iter().zip(self.list_indexes()) {
                let first = access_paths.len();
                let request =
                    request.with_depth_first_order(self.get_tree_direction(index, required));
                self.collect_offers(index, &request, None, access_paths)?;
                if !may_stop {
                    continue;
                }
                let has_one_row = |AccessPath { properties, .. }: &AccessPath<'_>| {
                    properties.is_counted && properties.rows <= 1
                };
                if access_paths[first..].iter().any(has_one_row) {
                    // Testing one document costs less than any intersection.
                    access_paths.drain(..first);
                    return Ok(());
                }
                let is_dominant = |AccessPath { properties, .. }: &AccessPath<'_>| {
                    properties.settled.trailing_ones() as usize >= clause_count
                        && is_minimal_work(properties, required)
                };
                if ranked.matches_all_conjuncts
                    && !required.is_branch
                    && access_paths[first..].iter().any(is_dominant)
                {
                    return Ok(());
                }
            }
        }
        for (position, clause) in own.clone() {
            if let Some(traversal) = self.traversals.find_row_traversal(clause)
                && self.may_use(self.traversals.0[traversal].index)
            {
                access_paths.push(self.make_traversal_path(position, traversal, required));
            }
        }
        if let (Some(tree), Some((SortField::Tree, direction))) = (self.tree, required.sort.first())
            && self.may_use(tree.index)
        {
            let mut properties = ScanProperties::default();
            (properties.rows, properties.is_counted) = (self.documents, true);
            properties.sorted_fields = required.sort.len();
            access_paths.push(AccessPath::from_hierarchy(
                tree.index,
                AccessMethod::DepthFirst(tree, *direction),
                properties,
                self.is_clustered_by(tree.index),
            ));
        }

        // These two take work to prepare, which is waste where a cheap plan leaves few to test.
        let is_worthwhile = |work: f64, each_test: f64, access_paths: &AccessPaths<'a>| {
            self.is_exhaustive || work < cost::NEGLIGIBLE || {
                let plan =
                    choose_cheapest_plan(access_paths, clauses.len(), self.documents, required);
                work < plan.cost + plan.rows * each_test
            }
        };
        for (position, clause) in own {
            match clause {
                Conjunct::Field(path, FieldPredicate::Reached(traversal))
                    if self.traversals.find_row_traversal(clause).is_none() =>
                {
                    let work = self.traversals.0[*traversal].estimate() as f64 * cost::LISTED_ID;
                    if is_worthwhile(work, cost::ID_TEST, access_paths)
                        && let Some(ids) = self.collect_ids(path, *traversal)?
                    {
                        let mut conditions = conditions.to_vec();
                        let ids: Vec<_> = DocRef::stored(&ids).values().collect();
                        let id_count = ids.len() as u64;
                        conditions[position].test = offer::Test::In(ids);
                        let request = self.make_request(&conditions, &order, required);
                        for index in self.list_indexes().filter(|index| has_field(index, path)) {
                            self.collect_offers(
                                index,
                                &request,
                                Some((position, id_count)),
                                access_paths,
                            )?;
                        }
                    }
                }
                Conjunct::Or(branches) => {
                    let count = branches.len() as f64;
                    if is_worthwhile(count * cost::SEEK, count * cost::BRANCH_TEST, access_paths) {
                        let mut branch_required = RequiredProperties {
                            is_count: required.is_count,
                            is_branch: true,
                            ..RequiredProperties::default()
                        };
                        let union =
                            self.make_union_path(position, branches, clauses, &branch_required)?;
                        let may_merge = union.is_some()
                            && required.limit.is_some()
                            && !order.is_empty()
                            && order.len() == required.sort.len()
                            && branches.len() <= MAX_MERGED_BRANCHES;
                        access_paths.extend(union);
                        if may_merge {
                            branch_required.sort = required.sort;
                            branch_required.sort_collation = required.sort_collation;
                            access_paths.extend(self.make_union_path(
                                position,
                                branches,
                                clauses,
                                &branch_required,
                            )?);
                        }
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Looks up `id`, which the conjunct at `position` fixes.
    #[inline]
    pub fn make_id_lookup_path(
        &self,
        position: usize,
        id: ValueRef<'_>,
        required: &RequiredProperties<'_>,
    ) -> Result<AccessPath<'a>> {
        let row = self.collection.context(self.source.storage).row_of(id)?;
        let mut properties = ScanProperties::default();
        (properties.rows, properties.is_counted) = (row.is_some().into(), true);
        (properties.sorted_fields, properties.rows_ascend) = (required.sort.len(), true);
        properties.settled = 1_u64.unbounded_shl(position as u32);
        properties.used = properties.settled;
        Ok(AccessPath {
            index: &self.collection.indexes[0].name,
            access_method: AccessMethod::IdLookup(position, row),
            properties,
            cost: properties.rows as f64 * cost::KEY,
            is_clustered: false,
        })
    }

    /// Adds an access path for each hierarchy operator on `_id`. Only `explain` estimates its size.
    #[inline]
    pub fn collect_unmeasured_traversals(
        &self,
        clauses: &[Conjunct],
        access_paths: &mut AccessPaths<'a>,
    ) {
        for (position, clause) in clauses.iter().enumerate().take(MAX_CONDITIONS) {
            let Some(traversal) = self.traversals.find_row_traversal(clause) else { continue };
            let bound = &self.traversals.0[traversal];
            let mut properties = ScanProperties::default();
            (properties.used, properties.settled) = (1 << position, 1 << position);
            properties.rows = if self.is_explained { bound.estimate() } else { 0 };
            let method = AccessMethod::Traversal(traversal, Direction::Ascending);
            let is_clustered =
                self.is_explained && bound.is_forest && self.is_clustered_by(bound.index);
            access_paths.push(AccessPath::from_hierarchy(
                bound.index,
                method,
                properties,
                is_clustered,
            ));
        }
    }

    fn list_indexes(&self) -> impl Iterator<Item = &'a IndexEntry> {
        let collection = self.collection;
        self.indexes.iter().map(move |ranked| &collection.indexes[usize::from(ranked.position)])
    }

    fn make_request<'q>(
        &self,
        conditions: &'q [Condition<'q>],
        order: &'q [(&'q Path, Direction)],
        required: &RequiredProperties<'q>,
    ) -> Request<'q> {
        let request = Request::new(conditions).with_order(order).with_limit(required.limit);
        request.with_order_collation(required.sort_collation).explained(self.is_explained)
    }

    /// The direction of a sort by `$tree`, if `index` is that tree.
    #[inline]
    fn get_tree_direction(
        &self,
        index: &IndexEntry,
        required: &RequiredProperties<'_>,
    ) -> Option<Direction> {
        let (SortField::Tree, direction) = required.sort.first()? else { return None };
        std::ptr::eq(self.tree?.index, index).then_some(*direction)
    }

    fn may_use(&self, index: &IndexEntry) -> bool {
        self.list_indexes().any(|allowed| std::ptr::eq(allowed, index))
    }

    /// Whether loads store the documents depth first by this tree, as no other index forbids.
    fn is_clustered_by(&self, tree: &IndexEntry) -> bool {
        self.collection.clustered_index().is_none_or(|index| std::ptr::eq(index, tree))
    }

    /// `listed` is the clause that stands for a hierarchy's ids, and their number.
    fn collect_offers(
        &self,
        index: &'a IndexEntry,
        request: &Request<'_>,
        listed: Option<(usize, u64)>,
        access_paths: &mut AccessPaths<'a>,
    ) -> Result<()> {
        let storage = self.source.storage;
        let Some(implementation) = index.usable(storage)? else { return Ok(()) };
        for offer in implementation.offers(index.context(storage), request)? {
            let properties = *offer.facts();
            if listed.is_none_or(|(position, _)| properties.used >> position & 1 == 1) {
                access_paths.push(AccessPath {
                    index: &index.name,
                    access_method: AccessMethod::Offer(offer, listed.map(|(_, count)| count)),
                    properties,
                    cost: properties.seeks as f64 * cost::SEEK + properties.keys as f64 * cost::KEY,
                    is_clustered: properties.rows_ascend && properties.rows >= self.documents / 8,
                });
            }
        }
        Ok(())
    }

    fn make_traversal_path(
        &self,
        position: usize,
        traversal: usize,
        required: &RequiredProperties<'_>,
    ) -> AccessPath<'a> {
        let bound = &self.traversals.0[traversal];
        let mut properties = ScanProperties::default();
        let count = if required.is_count { bound.nodes.count() } else { None };
        properties.is_counted = count.is_some();
        properties.rows = count.unwrap_or_else(|| bound.estimate());
        (properties.used, properties.settled) = (1 << position, 1 << position);
        properties.rows_ascend = bound.text.is_some();
        let mut direction = Direction::Ascending;
        // A reversal lists every row before the first, which the costs leave out of account.
        if let Some(&(SortField::Tree, sort_direction)) = required.sort.first()
            && self.tree.is_some_and(|tree| std::ptr::eq(tree.index, bound.index))
            && (sort_direction == direction
                || properties.rows as f64 * cost::KEY < cost::NEGLIGIBLE)
        {
            (properties.sorted_fields, direction) = (required.sort.len(), sort_direction);
        }
        let is_clustered = bound.is_forest && self.is_clustered_by(bound.index);
        AccessPath::from_hierarchy(
            bound.index,
            AccessMethod::Traversal(traversal, direction),
            properties,
            is_clustered,
        )
    }

    /// The ids that an operator reaches, as the values of a document, if an index could look them
    /// up and memory allows.
    fn collect_ids(&self, path: &Path, traversal: usize) -> Result<Option<Vec<u8>>> {
        // Lengths in BSON have 31 bits, however large the budget is.
        const MAX_ID_LIST_BYTES: usize = 1 << 30;
        let bound = &self.traversals.0[traversal];
        if !self.list_indexes().any(|index| has_field(index, path)) {
            return Ok(None);
        }
        let capacity = bound.estimate().min(BATCH_ROWS as u64) as usize * LISTED_ID_BYTES;
        let mut ids = DocBuilder::after(Vec::with_capacity(capacity));
        let is_listed = bound.list_ids(|id| {
            if ids.size() <= MAX_ID_LIST_BYTES {
                ids.append("", id);
            }
        })?;
        Ok((is_listed && ids.size() <= MAX_ID_LIST_BYTES).then(|| ids.finish()))
    }

    /// A union, if each branch has an access path of its own. `required` applies to each branch. If
    /// it has a sort, each branch must follow that order, and the union is a merge.
    fn make_union_path(
        &self,
        position: usize,
        branches: &[Vec<Conjunct>],
        outer: &[&Conjunct],
        required: &RequiredProperties<'_>,
    ) -> Result<Option<AccessPath<'a>>> {
        // A long `$in` would be encoded anew for each branch.
        let is_short = |clause: &&&Conjunct| match clause {
            Conjunct::Field(_, FieldPredicate::In(values)) => values.len() <= MAX_CONDITIONS,
            _ => true,
        };
        let outer = outer.iter().take(OUTER_CLAUSES).take_while(is_short);
        let (mut sub_plans, mut properties, mut total) =
            (Vec::new(), ScanProperties::default(), 0.0);
        let (mut settles_branches, mut order_ranks) = (true, Vec::new());
        (properties.used, properties.settled) = (u64::MAX, u64::MAX);
        for branch in branches {
            let clauses: Vec<_> = branch.iter().chain(outer.clone().copied()).collect();
            let own = make_low_bit_mask(branch.len());
            let mut access_paths = AccessPaths::new();
            self.collect_access_paths(&clauses, branch.len(), required, &mut access_paths)?;
            if !required.sort.is_empty() {
                let get_order_rank = |AccessPath { properties, .. }: &AccessPath<'_>| {
                    (properties.sorted_fields, required.is_ordered_by(properties))
                };
                access_paths.retain(|it| it.properties.used & own != 0);
                let best_rank = access_paths.iter().map(get_order_rank).max().unwrap_or_default();
                access_paths.retain(|it| get_order_rank(it) == best_rank);
                order_ranks.push(best_rank);
            }
            let plan = choose_cheapest_plan(&access_paths, clauses.len(), self.documents, required);
            if plan.used & own == 0 {
                return Ok(None);
            }
            let of_outer = |bits: u64| bits.checked_shr(branch.len() as u32).unwrap_or(0);
            settles_branches &= branch.len() <= MAX_CONDITIONS && plan.settled & own == own;
            properties.used &= of_outer(plan.used);
            properties.settled &= of_outer(plan.settled);
            properties.rows = properties.rows.saturating_add(plan.rows as u64).min(self.documents);
            total += plan.listing_cost + plan.rows * cost::SET_ROW;
            sub_plans.push(SubPlan { access_paths, plan });
        }
        properties.used |= 1 << position;
        properties.settled |= u64::from(settles_branches) << position;
        let access_method = match order_ranks.iter().min() {
            None => AccessMethod::Union(sub_plans),
            Some(&(sorted_fields, _)) => {
                properties.sorted_fields = sorted_fields;
                properties.ties_ascend = order_ranks.iter().all(|(_, is_ordered)| *is_ordered);
                // A partial order requires sorted fields without arrays. An access path of one row
                // reports the whole order even if they have some.
                let partial = 1..required.sort.len();
                if !properties.ties_ascend && !order_ranks.iter().all(|it| partial.contains(&it.0))
                {
                    return Ok(None);
                }
                total += properties.rows as f64 * cost::SORT;
                AccessMethod::Merge(sub_plans)
            }
        };
        Ok(Some(AccessPath {
            index: "",
            access_method,
            properties,
            cost: total,
            is_clustered: false,
        }))
    }
}

/// Whether an access path that settles the whole filter leaves another little work to save.
fn is_minimal_work(properties: &ScanProperties, required: &RequiredProperties<'_>) -> bool {
    if required.is_count {
        return properties.is_counted;
    }
    let is_small = properties.is_counted && properties.rows <= MAX_DOMINANT_ROWS;
    if required.sort.is_empty() {
        return is_small;
    }
    let stops_early = properties.keys <= properties.rows
        && required.limit.is_some_and(|limit| limit <= MAX_DOMINANT_ROWS);
    required.is_ordered_by(properties) && (is_small || stops_early)
}

/// Whether `path` is a key field of `index`, or the node field of its edge documents.
fn has_field(index: &IndexEntry, path: &Path) -> bool {
    list_key_fields(index).any(|field| field.as_bytes() == path.as_bytes())
        || !path.is_id() && index.get_hierarchy().is_some_and(|it| it.edges().node == path)
}
