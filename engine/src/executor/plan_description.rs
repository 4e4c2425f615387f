//! Describes the chosen plan and the rejected plans, for `explain`.

use bson::{Document, doc};
use cladedb_index::offer::MAX_CONDITIONS;

use crate::planner::candidate_plan::{AccessMethod, AccessPath, CandidatePlan, IntersectMethod};
use crate::query::Conjunct;
use crate::query::prepared::{Hint, Query};

/// Of the branches of an `$or`, so many are described.
const SHOWN_BRANCHES: usize = 8;

pub(super) struct PlanDescriptions {
    pub winning: Document,
    pub rejected: Vec<Document>,
}

impl PlanDescriptions {
    pub fn describe(
        &mut self,
        query: &Query,
        access_paths: &[AccessPath<'_>],
        chosen: &CandidatePlan,
        all: &[CandidatePlan],
    ) {
        self.winning = describe_plan(query, access_paths, chosen);
        if chosen.driving_input.is_none() && matches!(query.hint, Some(Hint::Index(_))) {
            self.winning.insert("note", "the hinted index cannot serve this query");
        }
        let is_other = |it: &&CandidatePlan| {
            (it.driving_input, &it.probe_inputs) != (chosen.driving_input, &chosen.probe_inputs)
        };
        let mut rejected: Vec<_> = all.iter().filter(is_other).collect();
        rejected.sort_by(|a, b| a.cost.total_cmp(&b.cost));
        self.rejected =
            rejected.into_iter().map(|plan| describe_plan(query, access_paths, plan)).collect();
    }
}

fn describe_plan(query: &Query, access_paths: &[AccessPath<'_>], plan: &CandidatePlan) -> Document {
    let mut indexes = Vec::new();
    let mut steps = describe_access_steps(query, access_paths, plan, &mut indexes);
    let clauses = query.filter.clauses().iter().enumerate();
    let untested = clauses
        .filter(|(position, _)| *position >= MAX_CONDITIONS || plan.settled >> position & 1 == 0);
    let mut subjects: Vec<_> = untested.map(|(_, clause)| get_conjunct_label(clause)).collect();
    subjects.dedup();
    if !subjects.is_empty() {
        steps.push(format!("test each document on {}", subjects.join(", ")));
    }
    steps.extend(plan.scan_after.map(|row_count| {
        format!("after {row_count} rows, scan and test the remaining documents instead")
    }));
    steps.extend(plan.row_budget.map(|row_count| {
        format!("after {row_count} rows, switch to the plan with the best worst case")
    }));
    let sort_fields = query.sort.as_ref().map_or(0, |sort| sort.fields().len());
    match (sort_fields, plan.sorted_fields) {
        (0, _) if plan.needs_sort => steps.push("sort into storage order".into()),
        (0, _) => {}
        _ if !plan.needs_sort => steps.push("take the order from the index".into()),
        (_, 0) => steps.push("sort".into()),
        (_, given) => steps.push(format!("sort, with the first {given} field(s) already in order")),
    }
    steps.extend((query.skip > 0).then(|| format!("skip {}", query.skip)));
    steps.extend(query.limit.map(|limit| format!("stop after {limit}")));
    indexes.sort_unstable();
    indexes.dedup();
    doc! {
        "stage": if plan.driving_input.is_some() { "IXSCAN" } else { "COLLSCAN" },
        "indexes": indexes,
        "steps": steps,
        "estimatedRows": plan.rows.round() as i64,
        "estimatedCost": plan.cost.round() as i64,
    }
}

fn describe_access_steps<'a>(
    query: &Query,
    access_paths: &[AccessPath<'a>],
    plan: &CandidatePlan,
    indexes: &mut Vec<&'a str>,
) -> Vec<String> {
    let Some(driving_input) = plan.driving_input else { return vec!["scan every document".into()] };
    let mut steps = vec![format!(
        "list {}",
        describe_access_path(query, &access_paths[driving_input], indexes)
    )];
    for (access_path, method) in &plan.probe_inputs {
        let verb = match method {
            IntersectMethod::Leapfrog => "leapfrog with",
            IntersectMethod::SetProbe => "intersect with the set of",
            IntersectMethod::IndexProbe => "test each row for being among",
        };
        steps.push(format!(
            "{verb} {}",
            describe_access_path(query, &access_paths[*access_path], indexes)
        ));
    }
    steps
}

fn describe_access_path<'a>(
    query: &Query,
    access_path: &AccessPath<'a>,
    indexes: &mut Vec<&'a str>,
) -> String {
    let rows = format!(
        "{}{} rows",
        if access_path.properties.is_counted { "" } else { "about " },
        access_path.properties.rows
    );
    let how = match &access_path.access_method {
        AccessMethod::IdLookup(position, _) => {
            format!("_id {}", query.filter.clauses()[*position].as_condition().test)
        }
        AccessMethod::Offer(offer, None) => offer.description().to_owned(),
        AccessMethod::Offer(offer, Some(ids)) => {
            format!("{}, for the {ids} ids that the hierarchy reaches", offer.description())
        }
        AccessMethod::DepthFirst(..) => "the whole tree, depth first".into(),
        method @ (AccessMethod::Union(sub_plans) | AccessMethod::Merge(sub_plans)) => {
            let branches = sub_plans
                .iter()
                .map(|it| describe_access_steps(query, &it.access_paths, &it.plan, indexes));
            let mut branches: Vec<_> = branches.map(|steps| steps.join(", then ")).collect();
            if branches.len() > SHOWN_BRANCHES {
                let hidden = branches.drain(SHOWN_BRANCHES..).len();
                branches.push(format!("{hidden} more"));
            }
            let name =
                if matches!(method, AccessMethod::Merge(_)) { "sorted merge" } else { "union" };
            return format!("{rows}, the {name} of [{}]", branches.join("; "));
        }
        AccessMethod::Traversal(number, _)
            if let Some(text) = query.filter.traversals()[*number].get_text_query() =>
        {
            format!("$text {:?}", text.search)
        }
        AccessMethod::Traversal(..) | AccessMethod::Taken => "what the hierarchy reaches".into(),
    };
    indexes.push(access_path.index);
    format!("{rows} from {}: {how}", access_path.index)
}

fn get_conjunct_label(clause: &Conjunct) -> &str {
    match clause {
        Conjunct::Field(path, _) | Conjunct::ContainsAll(path, _) => path.as_str(),
        Conjunct::Or(_) => "$or",
        Conjunct::Not(inner) if inner.len() == 1 => get_conjunct_label(&inner[0]),
        Conjunct::Not(_) => "$nor",
        Conjunct::Expr(_) => "$expr",
    }
}
