//! `clade import`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use cladedb::bson::doc;
use cladedb::transfer::{
    self, Apostrophes, DateOrder, DecimalMark, EmptyLevels, Format, Import, ImportReport,
    MissingParents, TotalsRow,
};
use cladedb::{Database, Error};
use indicatif::ProgressBar;

use super::export::{FORMAT_NAMES, make_choice_parser, print_notes};
use crate::error::{CliError, Result};
use crate::interrupt::{IncompletePaths, lock_incomplete_paths};
use crate::terminal::{Output, byte_progress, counted, escaped};

pub const EXAMPLES: &str = "\
Examples:
  clade import db taxa taxa.csv.gz --parent parent
  clade import db staff staff.csv --id 'Staff No' --parent 'Reports To' --root NULL
  clade import db shop catalog.xlsx --levels department,category,item
  clade import db dump/shop
  clade import db modules flare.json --children children
  find /usr/share -printf '%s\\t%p\\n' |
    clade import db files - --format tsv --no-quotes --columns size,path --path path";

const TREE: &str = "Hierarchies";
const TABLE: &str = "Tables";

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("pattern"))]
pub struct Args {
    /// The collection to add to, which is created if necessary; without FILE, a mongodump directory
    collection: String,
    /// JSON Lines, JSON, CSV, TSV, BSON, a spreadsheet or an outline, gzipped or not; - is standard input
    file: Option<PathBuf>,
    /// The field that becomes _id
    #[arg(long, value_name = "FIELD")]
    id: Option<String>,
    /// Replace the documents whose _id a row has
    #[arg(long)]
    upsert: bool,
    /// The format, if neither the file's name nor its content shows it
    #[arg(long, value_parser = make_choice_parser(FORMAT_NAMES.into_iter().chain([("outline", Format::Outline)])))]
    format: Option<Format>,
    /// The documents inside a JSON wrapper object, such as rows.doc; . is the object itself
    #[arg(long, value_name = "PATH")]
    rows: Option<String>,
    /// The encoding of a text that is not UTF-8, such as windows-1252
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// Skip the first lines
    #[arg(long, value_name = "LINES")]
    skip: Option<u64>,
    /// Store a field's text as a number (repeatable)
    #[arg(long, value_name = "FIELD")]
    number: Vec<String>,
    /// Store a field's text as a date (repeatable)
    #[arg(long, value_name = "FIELD")]
    date: Vec<String>,
    /// How to read a date such as 01/02/2024
    #[arg(long, value_name = "ORDER", value_parser = make_choice_parser([("dmy", DateOrder::DayFirst), ("mdy", DateOrder::MonthFirst)]))]
    date_order: Option<DateOrder>,
    /// Create the indexes, views and options that `clade export --definitions` or mongodump wrote
    #[arg(long, value_name = "FILE")]
    definitions: Option<PathBuf>,
    /// Report as JSON
    #[arg(long)]
    json: bool,

    /// Declare a tree index on the field that holds the parent's id
    #[arg(long, value_name = "FIELD", help_heading = TREE)]
    parent: Option<String>,
    /// Declare a closure index on the field that holds any number of parent ids
    #[arg(long, value_name = "FIELD", group = "pattern", conflicts_with = "parent", help_heading = TREE)]
    parents: Option<String>,
    /// Create each parent that has no row, or make its children roots
    #[arg(long, value_name = "ACTION", help_heading = TREE, value_parser = make_choice_parser([("create", MissingParents::Create), ("root", MissingParents::Root)]))]
    missing_parents: Option<MissingParents>,
    /// A parent value that marks a root, such as 0 or NULL, or `self` (repeatable)
    #[arg(long, value_name = "VALUE", allow_negative_numbers = true, help_heading = TREE)]
    root: Vec<String>,
    /// Take the tree from paths that end in the node's own name
    #[arg(long, value_name = "FIELD", group = "pattern", help_heading = TREE)]
    path: Option<String>,
    /// Take the tree from one column for each level, root first
    #[arg(long, value_name = "A,B,...", value_delimiter = ',', group = "pattern", help_heading = TREE)]
    levels: Vec<String>,
    /// Fill a row's empty first levels from the previous row, or skip them
    #[arg(long, value_name = "ACTION", help_heading = TREE, value_parser = make_choice_parser([("fill", EmptyLevels::Fill), ("skip", EmptyLevels::Skip)]))]
    empty_levels: Option<EmptyLevels>,
    /// Take the tree from codes whose parent is the longest other code that begins them
    #[arg(long, value_name = "FIELD", group = "pattern", help_heading = TREE)]
    code: Option<String>,
    /// The separator of path segments [default: /], or of the ids in a string [default: ,]
    #[arg(long, value_name = "S", allow_hyphen_values = true, requires = "pattern", help_heading = TREE)]
    separator: Option<String>,
    /// Take the tree from nested objects, or from arrays of child ids
    #[arg(long, value_name = "FIELD", group = "pattern", help_heading = TREE)]
    children: Option<String>,
    /// Take the tree from ancestor ids, root first, in an array or a string
    #[arg(long, value_name = "FIELD", group = "pattern", help_heading = TREE)]
    ancestors: Option<String>,
    /// Take the tree from the bounds of a nested set
    #[arg(long, value_name = "LEFT,RIGHT", value_parser = parse_field_pair, group = "pattern", help_heading = TREE)]
    nested_set: Option<(String, String)>,
    /// The field for each value of which the bounds of a nested set restart
    #[arg(long, value_name = "FIELD", help_heading = TREE)]
    scope: Option<String>,
    /// The field to which the order of siblings is written [default: position]
    #[arg(long, value_name = "FIELD", help_heading = TREE)]
    position: Option<String>,
    /// Order siblings by a field
    #[arg(long, value_name = "FIELD", help_heading = TREE)]
    order_by: Option<String>,
    /// Keep the count, sum, minimum and maximum of a field for every subtree (repeatable)
    #[arg(long, value_name = "FIELD", help_heading = TREE)]
    rollup: Vec<String>,

    /// The sheet of a spreadsheet; by default the only one that has data
    #[arg(long, value_name = "NAME", help_heading = TABLE)]
    sheet: Option<String>,
    /// The delimiter of the cells, if not a comma, semicolon, tab or bar; \t is a tab
    #[arg(long, value_name = "D", allow_hyphen_values = true, help_heading = TABLE)]
    delimiter: Option<String>,
    /// Name the columns of a table with no header; one named - is left out
    #[arg(long, value_name = "A,B,...", value_delimiter = ',', allow_hyphen_values = true, help_heading = TABLE)]
    columns: Vec<String>,
    /// Take the first row as the header, whatever it contains; --columns then replaces its names
    #[arg(long, help_heading = TABLE)]
    header: bool,
    /// Keep or skip a last row that resembles a row of totals
    #[arg(long, value_name = "ACTION", help_heading = TABLE, value_parser = make_choice_parser([("keep", TotalsRow::Keep), ("skip", TotalsRow::Skip)]))]
    totals: Option<TotalsRow>,
    /// Keep or strip the apostrophe of a cell such as '=1+1, which an export adds
    #[arg(long, value_name = "ACTION", help_heading = TABLE, value_parser = make_choice_parser([("keep", Apostrophes::Keep), ("strip", Apostrophes::Strip)]))]
    apostrophes: Option<Apostrophes>,
    /// Keep a column as text (repeatable)
    #[arg(long, value_name = "FIELD", help_heading = TABLE)]
    string: Vec<String>,
    /// Take a cell such as n/a for an empty one (repeatable)
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true, help_heading = TABLE)]
    null: Vec<String>,
    /// The decimal mark, if the numbers are ambiguous
    #[arg(long, value_name = "MARK", help_heading = TABLE, value_parser = make_choice_parser([("point", DecimalMark::Point), ("comma", DecimalMark::Comma)]))]
    decimal: Option<DecimalMark>,
    /// Take double quotes as plain text
    #[arg(long, help_heading = TABLE)]
    no_quotes: bool,
}

fn parse_field_pair(text: &str) -> std::result::Result<(String, String), &'static str> {
    let (left, right) = text.split_once(',').ok_or("give two fields, as in lft,rgt")?;
    Ok((left.trim().into(), right.trim().into()))
}

/// Calls `setter` once for each of `values`.
fn apply_option<T>(
    import: Import,
    values: impl IntoIterator<Item = T>,
    setter: fn(Import, T) -> Import,
) -> Import {
    values.into_iter().fold(import, setter)
}

impl Args {
    fn build_options(&self) -> Result<Import> {
        let mut import =
            Import::new().upsert(self.upsert).header(self.header).quotes(!self.no_quotes);
        import = import.columns(self.columns.iter().map(|name| name.trim()));
        if !self.levels.is_empty() {
            import = import.levels(self.levels.iter().map(|name| name.trim()));
        }
        import = apply_option(
            import,
            self.format.or_else(|| Format::from_path(self.file.as_ref()?)),
            Import::format,
        );
        import = apply_option(import, &self.encoding, Import::encoding);
        import = apply_option(import, &self.rows, Import::rows);
        import = apply_option(import, &self.sheet, Import::sheet);
        import = apply_option(import, self.skip, Import::skip);
        import = apply_option(import, &self.id, Import::id);
        import = apply_option(import, &self.parent, Import::parent);
        import = apply_option(import, &self.parents, Import::parents);
        import = apply_option(import, &self.root, Import::root);
        import = apply_option(import, self.missing_parents, Import::missing_parents);
        import = apply_option(import, &self.path, Import::path);
        import = apply_option(import, self.empty_levels, Import::empty_levels);
        import = apply_option(import, &self.code, Import::code);
        import = apply_option(import, &self.separator, Import::separator);
        import = apply_option(import, &self.children, Import::children);
        import = apply_option(import, &self.ancestors, Import::ancestors);
        import = apply_option(import, &self.scope, Import::scope);
        import = apply_option(import, &self.position, Import::position);
        import = apply_option(import, &self.order_by, Import::order_by);
        import = apply_option(import, &self.rollup, Import::rollup);
        import = apply_option(import, self.totals, Import::totals);
        import = apply_option(import, self.apostrophes, Import::apostrophes);
        import = apply_option(import, &self.string, Import::string);
        import = apply_option(import, &self.number, Import::number);
        import = apply_option(import, &self.null, Import::null);
        import = apply_option(import, self.decimal, Import::decimal);
        import = apply_option(import, &self.date, Import::date);
        import = apply_option(import, self.date_order, Import::date_order);
        import =
            apply_option(import, &self.nested_set, |it, (left, right)| it.nested_set(left, right));
        import = apply_option(import, &self.delimiter, |it, text| {
            it.delimiter(text.replace("\\t", "\t"))
        });
        let Some(path) = &self.definitions else { return Ok(import) };
        let file = File::open(path).map_err(|error| CliError::at(path, error))?;
        Ok(import.definitions(
            transfer::read_definitions(file).map_err(|error| CliError::at(path, error))?,
        ))
    }
}

/// Imports into the database at `path`, and leaves no new one behind after a failure or a signal.
pub fn run(path: &Path, args: &Args, out: &mut Output) -> Result {
    let reports = match &args.file {
        Some(file) => BTreeMap::from([(args.collection.clone(), import_file(path, file, args)?)]),
        None => import_dump(path, Path::new(&args.collection), args)?,
    };
    for (collection, report) in reports {
        if args.json {
            let mut reply = if args.file.is_none() {
                doc! { "collection": collection }
            } else {
                doc! {}
            };
            let (documents, replaced) = (report.documents as i64, report.replaced as i64);
            reply.extend(
                doc! { "documents": documents, "replaced": replaced, "notes": report.notes },
            );
            out.document_line(reply)?;
            continue;
        }
        print_notes(&report.notes);
        write!(
            out,
            "imported {} into {}",
            counted(report.documents, "document"),
            escaped(&collection)
        )?;
        if report.replaced > 0 {
            write!(out, ", replacing {}", report.replaced)?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn import_file(path: &Path, file: &Path, args: &Args) -> Result<ImportReport> {
    let options = args.build_options()?;
    let (name, source, size): (_, Box<dyn Read + Send>, _) = if file == Path::new("-") {
        (Path::new("standard input"), Box::new(io::stdin()), None)
    } else if file.is_dir() {
        return Err(CliError::at(
            file,
            "is a directory; to import a whole dump, omit the collection",
        ));
    } else {
        let source = File::open(file).map_err(|error| CliError::at(file, error))?;
        let size = source.metadata().ok().filter(fs::Metadata::is_file).map(|it| it.len());
        (file, Box::new(source), size)
    };
    run_import(path, name, |db| {
        let bar = byte_progress("reading", size);
        // The reader is dropped before the indexes are built, and the bar must outlast it.
        let result = options.run(db, &args.collection, ProgressReader { source, bar: bar.clone() });
        bar.finish_and_clear();
        result
    })
}

fn import_dump(
    path: &Path,
    directory: &Path,
    args: &Args,
) -> Result<BTreeMap<String, ImportReport>> {
    if !directory.is_dir() {
        let usage = "pass DB COLLECTION FILE for a file, or DB DIRECTORY for a dump";
        return Err(CliError::at(directory, format_args!("is not a directory; {usage}")));
    }
    let options = args.build_options()?;
    run_import(path, directory, |db| options.run_dump(db, directory))
}

/// Runs `import` on the database at `path`. Errors of the input are reported under `input_name`.
fn run_import<T>(
    path: &Path,
    input_name: &Path,
    import: impl FnOnce(&Database) -> cladedb::Result<T>,
) -> Result<T> {
    let db = open_database(path)?;
    let report = import(&db).map_err(|error| {
        // The database is still locked, so no other process has written to it.
        lock_incomplete_paths().remove_all();
        match error {
            Error::Import { .. } => CliError::at(input_name, error),
            Error::Io { path, source } if path == Path::new("input") => {
                CliError::at(input_name, source)
            }
            error => error.into(),
        }
    })?;
    *lock_incomplete_paths() = IncompletePaths::default();
    db.close()?;
    Ok(report)
}

/// Opens the database at `path`, and registers its paths as incomplete if this call created it.
fn open_database(path: &Path) -> Result<Database> {
    let mut incomplete_paths = lock_incomplete_paths();
    let new_paths = IncompletePaths::from_new_database(path);
    let db = Database::open(path)?;
    // Another process may have created and filled the database before this one locked it.
    if db.list_collection_names().is_empty() {
        *incomplete_paths = new_paths;
    }
    Ok(db)
}

struct ProgressReader<R> {
    source: R,
    bar: ProgressBar,
}

impl<R: Read> Read for ProgressReader<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(into)?;
        self.bar.inc(length as u64);
        if length == 0 && !into.is_empty() {
            self.bar.set_message("indexing");
        }
        Ok(length)
    }
}
