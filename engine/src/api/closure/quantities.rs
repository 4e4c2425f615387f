//! Bills of materials: quantities that multiply along each path, and add across paths.

use bson::Bson;
use bson::spec::ElementType;
use cladedb_index::decimal::to_big_decimal;
use cladedb_index::{DocumentIterator, Error, Path, Result, TraversalDirection, Value, ValueRef};

use super::Closure;
use crate::IntoId;
use crate::api::access::Access;
use crate::query::arithmetic::ArithmeticOperation;

/// One node in the result of [`Closure::explode`] or [`Closure::implode`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PartQuantity {
    /// The node's id.
    pub id: Bson,
    /// The total over all paths, in the widest numeric type on them.
    pub quantity: Bson,
    /// Whether the traversal ends here: the node has no children, or for `implode` no parents.
    pub is_terminal: bool,
}

impl<T, A: Access> Closure<T, A> {
    /// How many of each node below `id` one `id` contains, in an index whose documents are edges.
    ///
    /// `field` of each edge is the number of children in one parent. Each edge is read once,
    /// however many paths there are. A node comes after all its parents in the result, and
    /// [`depths`](Self::depths) has no effect.
    ///
    /// ```
    /// use cladedb::{Database, bson::Document, doc};
    ///
    /// let edges = Database::temporary()?.collection::<Document>("edges");
    /// let parts = edges.ensure_closure_with("assembly", doc! { "node": "part" })?;
    /// parts.link_with("wheel", "bike", doc! { "count": 2 })?;
    /// parts.link_with("bolt", "wheel", doc! { "count": 3 })?;
    /// parts.link_with("bolt", "bike", doc! { "count": 4 })?;
    /// assert_eq!(parts.explode("bike", "count")?[1].quantity, 10.into());
    /// # Ok::<(), cladedb::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::InvalidDocument`] if an edge has no number in `field`, and [`Error::LimitExceeded`]
    /// if a total overflows a 64-bit integer or is not finite.
    pub fn explode(&self, id: impl IntoId, field: &str) -> Result<Vec<PartQuantity>> {
        self.compute_quantities(&id.into_id()?, field, TraversalDirection::Descendants)
    }

    /// As [`explode`](Self::explode), but upwards: how many of `id` each node above it contains.
    pub fn implode(&self, id: impl IntoId, field: &str) -> Result<Vec<PartQuantity>> {
        self.compute_quantities(&id.into_id()?, field, TraversalDirection::Ancestors)
    }

    fn compute_quantities(
        &self,
        id: &Value,
        field: &str,
        direction: TraversalDirection,
    ) -> Result<Vec<PartQuantity>> {
        let field = Path::parse(field)?;
        self.collection.access().read(|source| {
            let (index, context) = self.resolve_index(source)?;
            let graph = index.read_subgraph(context, self.scope_value(), id.as_ref(), direction)?;
            let mut totals = vec![Value::from(0); graph.ids.len()];
            totals[graph.start_index] = Value::from(1);
            // For each node, its last incoming edge, and whether it has an outgoing one.
            let (mut last_edges, mut is_source) =
                (vec![0; totals.len()], vec![false; totals.len()]);
            let rows = graph.edges.iter().map(|edge| edge.row).collect();
            let documents = DocumentIterator::listed(context, rows);
            for (position, (edge, document)) in graph.edges.iter().zip(documents).enumerate() {
                let (document, source, target) =
                    (document?, edge.source as usize, edge.target as usize);
                let Some(quantity) = field.get(document).filter(|value| value.is_number()) else {
                    let id = document.stored_id()?;
                    return Err(Error::InvalidDocument(format!(
                        "edge {id} has no number in {field}"
                    )));
                };
                let total = add_product(totals[target].as_ref(), totals[source].as_ref(), quantity);
                totals[target] = total.ok_or_else(|| {
                    let part = graph.ids[target];
                    Error::LimitExceeded(format!("the total {field} of {part} overflows"))
                })?;
                (last_edges[target], is_source[source]) = (position, true);
            }
            let mut parts = Vec::with_capacity(totals.len());
            for (position, target) in graph.edges.iter().map(|it| it.target as usize).enumerate() {
                if last_edges[target] == position {
                    parts.push(PartQuantity {
                        id: graph.ids[target].to_bson()?,
                        quantity: totals[target].as_ref().to_bson()?,
                        is_terminal: !is_source[target],
                    });
                }
            }
            Ok(parts)
        })
    }
}

/// Returns `total + left × right`, or `None` if it overflows or is not finite.
#[inline]
fn add_product(total: ValueRef<'_>, left: ValueRef<'_>, right: ValueRef<'_>) -> Option<Value> {
    if let (Some(a), Some(b), Some(c)) = (total.as_i64(), left.as_i64(), right.as_i64()) {
        let sum = a.checked_add(b.checked_mul(c)?)?;
        let is_narrow =
            [total, left, right].iter().all(|it| it.element_type() == ElementType::Int32);
        return Some(
            i32::try_from(sum).ok().filter(|_| is_narrow).map_or_else(|| sum.into(), Value::from),
        );
    }
    let product = ArithmeticOperation::Multiply.checked(left, right)?;
    let sum = ArithmeticOperation::Add.checked(total, product.as_ref())?;
    let is_finite = match sum.as_ref().element_type() {
        ElementType::Decimal128 => to_big_decimal(sum.as_ref()).is_some(),
        _ => sum.as_ref().as_f64().is_some_and(f64::is_finite),
    };
    is_finite.then_some(sum)
}
