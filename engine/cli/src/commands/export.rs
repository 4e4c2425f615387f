//! `clade export`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use cladedb::transfer::{self, Export, Format, Pattern, json};
use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::error::{CliError, Result};
use crate::output_file::{Destination, commit_outputs, write_directory};
use crate::resolve;
use crate::terminal::{Output, byte_progress, counted, escaped, print_diagnostic};

pub const EXAMPLES: &str = "\
Examples:
  clade export db taxa > taxa.jsonl
  clade export db taxa --output taxa.bson --definitions taxa.indexes.json
  clade export db shop --format csv --with ancestors,nested-set
  clade export db --output dump/shop
  clade export damaged-db taxa --salvage > rescued.jsonl";

#[derive(clap::Args)]
pub struct Args {
    /// The collection to write; by default all, as a mongodump directory
    #[arg(required_unless_present = "output")]
    collection: Option<String>,
    /// The format; by default that of the output's name, or JSON Lines
    #[arg(long, value_parser = make_choice_parser(FORMAT_NAMES))]
    format: Option<Format>,
    /// Write to a file, or a new directory, which appears only once it is complete
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Add the fields of classic tree patterns
    #[arg(long, value_name = "PATTERN", value_delimiter = ',', value_parser = make_choice_parser(PATTERN_NAMES))]
    with: Vec<Pattern>,
    /// The tree to follow, by its index's name or field; with several, --with and nesting need it
    #[arg(long, value_name = "NAME", conflicts_with = "salvage")]
    index: Option<String>,
    /// Also write the index and view definitions, for `clade import --definitions`
    #[arg(long, value_name = "FILE")]
    definitions: Option<PathBuf>,
    /// Write what can still be read of a damaged database, and report what cannot
    #[arg(long, conflicts_with = "with")]
    salvage: bool,
}

pub const FORMAT_NAMES: [(&str, Format); 6] = [
    ("jsonl", Format::JsonLines),
    ("json", Format::Json),
    ("nested", Format::NestedJson),
    ("csv", Format::Csv),
    ("tsv", Format::Tsv),
    ("bson", Format::Bson),
];

const PATTERN_NAMES: [(&str, Pattern); 5] = [
    ("parent", Pattern::Parent),
    ("children", Pattern::Children),
    ("ancestors", Pattern::Ancestors),
    ("path", Pattern::Path),
    ("nested-set", Pattern::NestedSet),
];

/// Parses an argument as one of the names in `choices`.
pub fn make_choice_parser<T: Copy + Send + Sync + 'static>(
    choices: impl IntoIterator<Item = (&'static str, T)>,
) -> impl TypedValueParser<Value = T> {
    let choices = Vec::from_iter(choices);
    PossibleValuesParser::new(choices.iter().map(|(name, _)| *name)).try_map(move |argument| {
        let choice = choices.iter().find(|(name, _)| *name == argument);
        choice.map(|(_, value)| *value).ok_or("unknown value")
    })
}

pub fn run(path: &Path, args: &Args, out: &mut Output) -> Result {
    let has_collection_options = args.format.is_some_and(|format| format != Format::Bson)
        || !args.with.is_empty()
        || args.index.is_some()
        || args.definitions.is_some()
        || args.salvage;
    match (&args.collection, &args.output) {
        (Some(collection), _) => export_collection(path, collection, args, out),
        (None, Some(directory))
            if !has_collection_options && Format::from_path(directory).is_none() =>
        {
            let db = resolve::open_read_only(path)?;
            let report =
                write_directory(directory, |temporary| Ok(transfer::export_dump(&db, temporary)?))?;
            print_notes(&report.notes);
            Ok(())
        }
        (None, _) => Err(CliError::new(
            "name a collection; a whole database is exported only as a dump, with --output DIRECTORY",
        )),
    }
}

pub fn print_notes(notes: &[String]) {
    notes.iter().for_each(|note| print_diagnostic(format_args!("note: {note}")));
}

fn export_collection(path: &Path, collection: &str, args: &Args, out: &mut Output) -> Result {
    let format =
        args.format.or_else(|| Format::from_path(args.output.as_ref()?)).unwrap_or_default();
    let export = args.with.iter().copied().fold(Export::new().format(format), Export::with);
    let export = args.index.as_deref().into_iter().fold(export, Export::index);
    let resolve_destination = |file: &PathBuf| Destination::from_path(file, path);
    let destination =
        args.output.as_ref().map_or_else(|| Destination::from_stdout(path), resolve_destination)?;
    let definitions_destination = args.definitions.as_ref().map(resolve_destination).transpose()?;
    if definitions_destination.as_ref().is_some_and(|other| other.conflicts_with(&destination)) {
        return Err(CliError::new("--definitions names the same file as the output"));
    }
    let db = if args.salvage {
        resolve::open_for_salvage(path)?
    } else {
        resolve::open_read_only(path)?
    };
    let snapshot = db.snapshot();
    resolve::get_collection(&snapshot, collection)?;
    let (mut rescued_count, mut loss_count, mut first_loss, mut notes) = (0, 0, None, Vec::new());
    let mut write = |out: &mut dyn Write| -> Result {
        if args.salvage {
            rescued_count = export.salvage(&db, collection, out, |loss| {
                loss_count += 1;
                first_loss.get_or_insert(loss);
            })?;
        } else {
            notes = export.run_with_report(&snapshot, collection, out)?.notes;
        }
        Ok(())
    };
    let mut outputs = Vec::new();
    if !destination.is_stdout() {
        let mut output = destination.open_file(&db)?;
        write(&mut byte_progress("writing", None).wrap_write(&mut output.file))?;
        outputs.push(output);
    } else if !out.is_terminal {
        write(out)?;
    } else if format == Format::Bson {
        return Err(CliError::new("BSON is not for a terminal; pass --output, or redirect it"));
    } else {
        write(&mut EscapingWriter { out, line: Vec::new() })?;
    }
    out.flush()?;
    if let Some(destination) = &definitions_destination {
        let definitions = json::to_string(&transfer::definitions(&snapshot, collection)?.into())?;
        let mut output = destination.open_file(&db)?;
        writeln!(output.file, "{definitions}").map_err(|error| destination.make_failure(error))?;
        outputs.push(output);
    }
    commit_outputs(outputs)?;
    print_notes(&notes);
    let Some(first) = first_loss else { return Ok(()) };
    let (rescued, losses) =
        (counted(rescued_count, "document"), counted(loss_count, "damaged part"));
    Err(CliError::new(format_args!(
        "rescued {rescued}, and passed over {losses}; the first: {first}"
    )))
}

/// Keeps the control characters in a table's cells from a terminal.
struct EscapingWriter<'a> {
    out: &'a mut Output,
    line: Vec<u8>,
}

impl Write for EscapingWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for &byte in bytes {
            if matches!(byte, b'\n' | b'\t') {
                write!(
                    self.out,
                    "{}{}",
                    escaped(&String::from_utf8_lossy(&self.line)),
                    char::from(byte)
                )?;
                self.line.clear();
            } else {
                self.line.push(byte);
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
