//! Which fields hold the graph, and what one document says in them.

use bson::Bson;
use bson::spec::ElementType;
use smallvec::SmallVec;

use crate::contract::definition::Definition;
use crate::contract::hierarchy::TraversalDirection;
use crate::document::borrowed::{DocRef, ValueRef};
use crate::document::path::{Path, PathMatch};
use crate::error::{Error, Result};
use crate::key;

/// Distinct ids in ascending order.
pub(super) type LinkIds<'a> = SmallVec<[ValueRef<'a>; 4]>;

pub(super) struct ClosureFields {
    pub(super) node: Path,
    pub(super) link: Path,
    pub(super) link_leads: TraversalDirection,
    pub(super) scope: Option<Path>,
    pub(super) documents_are_edges: bool,
    /// Whether deleting a node takes it out of the links that name it.
    pub(super) unlinks: bool,
}

/// A node and the ids that one document links it to.
#[derive(PartialEq)]
pub(super) struct Declared<'a> {
    /// Null in an index without scopes, and where the field is missing.
    pub(super) scope: ValueRef<'a>,
    pub(super) id: ValueRef<'a>,
    pub(super) links: LinkIds<'a>,
}

impl<'a> Declared<'a> {
    pub(super) fn is_same_node(&self, other: &Declared<'_>) -> bool {
        self.id == other.id && self.scope == other.scope
    }

    /// The links that `other` does not also give to this node.
    pub(super) fn links_not_in(&self, other: Option<&Declared<'a>>) -> LinkIds<'a> {
        let shared = other.filter(|other| self.is_same_node(other)).map(|other| &other.links);
        let is_shared = |id: &ValueRef<'a>| shared.is_some_and(|ids| ids.binary_search(id).is_ok());
        self.links.iter().copied().filter(|id| !is_shared(id)).collect()
    }
}

impl ClosureFields {
    pub(super) fn parse(definition: &Definition<'_>) -> Result<Self> {
        let text = |option| match definition.document().get(option) {
            None => Ok(None),
            Some(Bson::String(text)) => Ok(Some(text.as_str())),
            Some(_) => Err(definition.invalid(format!("{option} must be a string"))),
        };
        let [link] = definition.paths("closure")?;
        let node = text("node")?.map(Path::parse).transpose()?;
        let link_leads = match text("links")? {
            None | Some("parents") => TraversalDirection::Ancestors,
            Some("children") => TraversalDirection::Descendants,
            Some(_) => return Err(definition.invalid(r#"links must be "parents" or "children""#)),
        };
        let unlinks = match text("onDelete")? {
            Some(_) if node.is_some() => {
                return Err(definition.invalid("onDelete does not apply where documents are edges"));
            }
            None | Some("refuse") => false,
            Some("unlink") => true,
            Some(_) => return Err(definition.invalid(r#"onDelete must be "refuse" or "unlink""#)),
        };
        let documents_are_edges = node.is_some();
        let node = node.unwrap_or_else(Path::id);
        let scope = text("scope")?.map(Path::parse).transpose()?;
        if link == node || scope.as_ref().is_some_and(|scope| *scope == link || *scope == node) {
            return Err(definition.invalid("the node, its links and the scope need a field each"));
        }
        Ok(Self { node, link, link_leads, scope, documents_are_edges, unlinks })
    }

    /// Turns the holder of a link and its target into child and parent, and the other way round.
    pub(super) fn orient<T>(&self, holder: T, target: T) -> (T, T) {
        match self.link_leads {
            TraversalDirection::Ancestors => (holder, target),
            TraversalDirection::Descendants => (target, holder),
        }
    }

    /// The scope of a question, which must have one exactly if the index does.
    #[inline]
    pub(super) fn checked_scope<'a>(&self, scope: Option<ValueRef<'a>>) -> Result<ValueRef<'a>> {
        match (&self.scope, scope) {
            (None, None) => Ok(ValueRef::NULL),
            (Some(_), Some(scope)) => Ok(scope),
            (Some(field), None) => Err(Error::InvalidArgument(format!(
                "each {} has a hierarchy of its own, so a scope must be given",
                field.as_str()
            ))),
            (None, Some(_)) => Err(Error::InvalidArgument("this hierarchy has no scopes".into())),
        }
    }

    pub(super) fn scope_of<'a>(&self, document: DocRef<'a>) -> Result<ValueRef<'a>> {
        let scope = self.scope.as_ref().map_or(Ok(None), |scope| single(scope, document))?;
        Ok(scope.unwrap_or(ValueRef::NULL))
    }

    /// `None` for a document that is no edge, because it names no node.
    pub(super) fn declared<'a>(&self, document: DocRef<'a>) -> Result<Option<Declared<'a>>> {
        let id = if self.documents_are_edges {
            single(&self.node, document)?.filter(|id| !id.is_null())
        } else {
            document.id()
        };
        let Some(id) = id else { return Ok(None) };
        let mut links = LinkIds::new();
        self.link.for_each(document, |found| match found {
            PathMatch::Value(value) if value.is_array() => {}
            found => links.extend(found.value().filter(|id| !id.is_null())),
        });
        if self.unlinks && !links.is_empty() && self.link.get(document).is_none() {
            return Err(Error::InvalidDocument(format!(
                "{} lies inside an array, where onDelete cannot unlink it",
                self.link.as_str()
            )));
        }
        links.sort_unstable();
        links.dedup();
        Ok(Some(Declared { scope: self.scope_of(document)?, id, links }))
    }
}

/// The one value of a field, which no array may hold or surround.
fn single<'a>(path: &Path, document: DocRef<'a>) -> Result<Option<ValueRef<'a>>> {
    match path.get(document) {
        Some(value) if !value.is_array() => Ok(Some(value)),
        None if !path.any(document, |found, _| found.value().is_some()) => Ok(None),
        _ => Err(Error::InvalidDocument(format!(
            "{} must hold one value for its closure index, and no array",
            path.as_str()
        ))),
    }
}

/// Whether equality with this value finds exactly the documents that have it as an id or a scope.
pub(super) fn is_plain(value: &ValueRef<'_>) -> bool {
    !value.is_array() && !value.is_null() && value.element_type() != ElementType::Undefined
}

/// A key under which ids are equal as they are in a query.
#[inline]
pub(super) fn scoped_key(scope: ValueRef<'_>, id: ValueRef<'_>) -> SmallVec<[u8; 64]> {
    let mut scoped = SmallVec::from_slice(&key::of(scope));
    scoped.extend_from_slice(&key::of(id));
    scoped
}
