//! Creates the handles on a collection's trees, closures, views and bulk loads.

use std::borrow::Borrow;
use std::sync::Arc;

use bson::{Document, doc};
use cladedb_index::view::{MapView, ViewKind};
use cladedb_index::{Error, Result};

use crate::api::view;
use crate::{Access, Closure, Collection, Load, Tree, View, WriteAccess};

impl<T, A: Access> Collection<T, A> {
    /// The handle on an existing tree index, given its parent field or its name. Its calls return
    /// [`Error::IndexNotFound`] if there is none.
    #[inline]
    pub fn tree(&self, field_or_name: &str) -> Tree<T, A> {
        Tree::new(self.clone(), field_or_name)
    }

    /// The handle on an existing closure index, given its field or its name. Its calls return
    /// [`Error::IndexNotFound`] if there is none.
    pub fn closure(&self, field_or_name: &str) -> Closure<T, A> {
        Closure::new(self.clone(), field_or_name)
    }

    /// The handle on an existing view. Its queries return [`Error::IndexNotFound`] if there is
    /// none. [`drop_index`](Self::drop_index) drops a view.
    pub fn view(&self, name: &str) -> View<T, A> {
        View::new(self.clone(), name)
    }
}

impl<T, A: WriteAccess> Collection<T, A> {
    /// The handle on the tree index over the parent field `field`. If there is none, one is built
    /// with the default options.
    ///
    /// # Errors
    ///
    /// [`Error::Cycle`] or [`Error::MissingParent`] if the documents form no forest.
    pub fn ensure_tree(&self, field: &str) -> Result<Tree<T, A>> {
        let tree = self.tree(field);
        match tree.read(|_| Ok(())) {
            Err(Error::IndexNotFound(_)) => self.ensure_tree_with(field, doc! {}),
            found => found.map(|()| tree),
        }
    }

    /// Builds a tree index over `field` unless the same one exists. The options are `orderBy`,
    /// `collation`, `rollup`, `onDelete` and `name`.
    pub fn ensure_tree_with(
        &self,
        field: &str,
        options: impl Borrow<Document>,
    ) -> Result<Tree<T, A>> {
        let mut definition = options.borrow().clone();
        definition.insert("key", doc! { field: "tree" });
        Ok(self.tree(&self.create_index(definition)?))
    }

    /// The handle on the closure index over `field`. If there is none, one is built in which the
    /// field holds the ids of a document's parents.
    pub fn ensure_closure(&self, field: &str) -> Result<Closure<T, A>> {
        let closure = self.closure(field);
        match self.access().read(|source| closure.resolve_index(source).map(drop)) {
            Err(Error::IndexNotFound(_)) => self.ensure_closure_with(field, doc! {}),
            found => found.map(|()| closure),
        }
    }

    /// Builds a closure index over `field` unless the same one exists. The options are `links`,
    /// `node`, `scope`, `onDelete`, `maxPairs` and `name`.
    pub fn ensure_closure_with(
        &self,
        field: &str,
        options: impl Borrow<Document>,
    ) -> Result<Closure<T, A>> {
        let mut definition = options.borrow().clone();
        definition.insert("key", doc! { field: "closure" });
        Ok(self.closure(&self.create_index(definition)?))
    }

    /// Builds a view from rules unless the same one exists. The definition holds `emit`, and
    /// optionally `reduce` and `deferred`.
    ///
    /// # Errors
    ///
    /// [`Error::IndexConflict`] if another view of the database has this name.
    pub fn ensure_view(&self, name: &str, definition: impl Borrow<Document>) -> Result<View<T, A>> {
        let options = definition.borrow().clone();
        self.access()
            .write(|writer| view::create_view(writer, self.name(), name, &ViewKind, options))?;
        Ok(self.view(name))
    }

    /// Registers a view's code, and builds the view unless it exists. An existing one takes in
    /// the writes that were made without its code, or is rebuilt if its version differs. The only
    /// option is `deferred`.
    ///
    /// ```
    /// use cladedb::{Database, MapView, bson::Document, doc};
    ///
    /// let notes = Database::temporary()?.collection::<Document>("notes");
    /// let words = MapView::new("words", "1", |note, out| {
    ///     let text = note.get("text").and_then(|text| text.as_str()).unwrap_or_default();
    ///     text.split_whitespace().try_for_each(|word| out.emit(word.to_lowercase(), 1))
    /// });
    /// let words = notes.ensure_map_view(words, doc! {})?;
    /// notes.insert_one(doc! { "text": "The cat and the hat" })?;
    /// assert_eq!(words.query().key("the").rows()?.count(), 2);
    /// # Ok::<(), cladedb::Error>(())
    /// ```
    pub fn ensure_map_view(
        &self,
        view: MapView,
        options: impl Borrow<Document>,
    ) -> Result<View<T, A>> {
        let (view, options) = (Arc::new(view), options.borrow().clone());
        self.access().write(|writer| {
            view::check_name_is_free(writer.source(), self.name(), view.view_name())?;
            writer.register_kind(view.clone())?;
            view::create_view(writer, self.name(), view.view_name(), &*view, options)
        })?;
        Ok(self.view(view.view_name()))
    }

    /// Begins a bulk load, the fastest way to fill an empty collection. Declare the indexes first:
    /// the documents are stored in the order of the `clustered` one, or else depth first by a tree
    /// index, and are quickest to read in that order. A collection that has documents gets ordinary
    /// inserts.
    ///
    /// ```
    /// use cladedb::{Database, bson::Document, doc};
    ///
    /// let db = Database::temporary()?;
    /// let folders = db.collection::<Document>("folders");
    /// folders.create_index(doc! { "key": { "parent": "tree" } })?;
    /// let mut load = folders.load();
    /// load.push(doc! { "_id": "src/net", "parent": "src" })?;
    /// load.push(doc! { "_id": "src" })?;
    /// assert_eq!(load.finish()?, 2);
    /// # Ok::<(), cladedb::Error>(())
    /// ```
    pub fn load(&self) -> Load<T, A> {
        Load::new(self.clone())
    }
}
