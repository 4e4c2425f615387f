//! An update by pipeline, whose stages compute the new document from the old one.

use cladedb_index::{DocRef, Result, Value, ValueRef};

use crate::query::expression::no_meta;
use crate::query::operand::{array_operand, make_invalid_argument, name_text};
use crate::query::pipeline::{self, Stage};

#[derive(Clone, Debug)]
pub(super) struct UpdatePipeline {
    source: Value,
    stages: Vec<Stage>,
    /// Whether a stage drops fields that it does not name.
    pub may_omit_fields: bool,
}

impl UpdatePipeline {
    pub fn parse(stages: ValueRef<'_>) -> Result<Self> {
        let mut may_omit_fields = false;
        for stage in array_operand("an update pipeline", stages)? {
            for (name, _) in stage.as_document().unwrap_or(DocRef::EMPTY) {
                match name_text(name)? {
                    "$set" | "$addFields" | "$unset" => {}
                    "$project" | "$replaceRoot" | "$replaceWith" => may_omit_fields = true,
                    name => {
                        return Err(make_invalid_argument(format!(
                            "an update pipeline cannot have {name}; its stages are $set, \
                             $addFields, $unset, $project, $replaceRoot and $replaceWith"
                        )));
                    }
                }
            }
        }
        Ok(Self { source: stages.into(), stages: pipeline::parse(stages, None)?, may_omit_fields })
    }

    /// Parses the stages again under the `collation` option.
    pub fn set_collation(&mut self, collation: ValueRef<'_>) -> Result<()> {
        self.stages = pipeline::parse(self.source.as_ref(), Some(collation))?;
        Ok(())
    }

    /// Returns the output of the last stage.
    pub fn apply(&self, old: DocRef<'_>) -> Result<Vec<u8>> {
        let (mut input, mut output) = (old.as_bytes().to_vec(), Vec::new());
        for stage in &self.stages {
            let document = DocRef::stored(&input);
            match stage {
                Stage::Project(it) => it.apply(document, None, &no_meta, &mut output)?,
                Stage::ReplaceRoot(it) => it.apply(document, &mut output)?,
                _ => unreachable!("parse accepts no other stage"),
            }
            std::mem::swap(&mut input, &mut output);
        }
        Ok(input)
    }
}
