//! The arguments that `clade find` and `clade explain` share.

use cladedb::bson::{Document, doc};
use cladedb::transfer::json;
use cladedb::{Collection, Find, Snapshot};

use crate::error::{CliError, Result};

#[derive(clap::Args)]
pub struct QueryArgs {
    /// The collection to search
    pub collection: String,
    /// A filter in Extended JSON; by default, every document
    filter: Option<String>,
    /// Only the nodes whose path of names matches, such as 'docs/**/*.pdf'
    #[arg(long, value_name = "PATTERN")]
    glob: Option<String>,
    /// The field that holds the names for --glob
    #[arg(long, value_name = "FIELD", default_value = "name", requires = "glob")]
    name_field: String,
    /// How strings compare, such as '{"locale": "en", "strength": 2}'
    #[arg(long, value_name = "JSON")]
    collation: Option<String>,
    /// The order, such as '{"name": 1}' or '{"$tree": 1}'
    #[arg(long, value_name = "JSON")]
    sort: Option<String>,
    /// The fields to keep, drop or compute, such as '{"name": 1}'
    #[arg(long, value_name = "JSON")]
    pub project: Option<String>,
    /// Pass over the first N matches
    #[arg(long, value_name = "N")]
    skip: Option<u64>,
    /// Stop after N matches
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
    /// Force an index by its name, or a full scan with '$natural'
    #[arg(long, value_name = "INDEX")]
    hint: Option<String>,
}

fn parse_document(argument_name: &str, text: Option<&str>) -> Result<Option<Document>> {
    let invalid = |error| {
        CliError::new(format_args!(r#"{argument_name}: {error}; write it as '{{"field": 1}}'"#))
    };
    text.map(|text| json::parse(text.as_bytes()).map_err(invalid)).transpose()
}

impl QueryArgs {
    fn parse_filter(&self) -> Result<Document> {
        Ok(parse_document("the filter", self.filter.as_deref())?.unwrap_or_default())
    }

    /// The top-level fields that the query tests.
    pub fn list_tested_fields(&self) -> Result<Vec<String>> {
        let filter_fields = self.parse_filter()?.into_iter().map(|(field, _)| field);
        let name_field = self.glob.as_ref().map(|_| self.name_field.clone());
        Ok(filter_fields.filter(|field| !field.starts_with('$')).chain(name_field).collect())
    }

    pub fn build_find<'c, 's>(
        &self,
        collection: &'c Collection<Document, &'s Snapshot>,
    ) -> Result<Find<'c, Document, &'s Snapshot>> {
        let mut filter = self.parse_filter()?;
        if let Some(pattern) = &self.glob {
            filter = doc! { "$and": [{ "_id": { "$glob": pattern, "$field": &self.name_field } }, filter] };
        }
        let mut find = collection.find(filter).skip(self.skip.unwrap_or(0));
        if let Some(collation) = parse_document("--collation", self.collation.as_deref())? {
            find = find.collation(collation);
        }
        if let Some(sort) = parse_document("--sort", self.sort.as_deref())? {
            find = find.sort(sort);
        }
        if let Some(projection) = parse_document("--project", self.project.as_deref())? {
            find = find.projection(projection);
        }
        if let Some(limit) = self.limit {
            find = find.limit(limit);
        }
        Ok(match self.hint.as_deref() {
            None => find,
            Some("$natural") => find.hint(doc! { "$natural": 1 }),
            Some(index) => find.hint(index),
        })
    }
}
