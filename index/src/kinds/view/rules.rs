//! Declarative maps: each rule has a condition, an array to repeat over, a key and a value.

use bson::{Bson, Document};

use super::emitter::{Emitter, MAX_EMITTED_BYTES, too_much};
use crate::contract::definition::{Definition, Predicate};
use crate::document::borrowed::{DocRef, ValueRef};
use crate::document::builder::DocBuilder;
use crate::document::owned::Value;
use crate::document::path::Path;
use crate::error::Result;

/// With a whole document inside, a key still nests less deeply than a reply may.
const MAX_TEMPLATE_NESTING: usize = 16;

pub(super) struct Rules(Vec<Rule>);

struct Rule {
    when: Option<Box<dyn Predicate>>,
    each: Option<Path>,
    key: Template,
    value: Template,
}

/// A value with holes for parts of the document.
enum Template {
    Literal(Value),
    /// The document or the element of `each`, and the field names that lead on from there.
    Field(Base, Vec<Vec<u8>>),
    Array(Vec<Template>),
    Object(Vec<(String, Template)>),
}

#[derive(Clone, Copy)]
enum Base {
    Document,
    Element,
}

impl Rules {
    pub(super) fn parse(definition: &Definition<'_>) -> Result<Self> {
        let invalid = || definition.invalid("emit must be an array of one or more rules");
        let rules = definition.document().get_array("emit").ok().filter(|rules| !rules.is_empty());
        let parse = |rule: &Bson| Rule::parse(definition, rule.as_document().ok_or_else(invalid)?);
        rules.ok_or_else(invalid)?.iter().map(parse).collect::<Result<_>>().map(Self)
    }

    pub(super) fn emit(&self, document: DocRef<'_>, out: &mut Emitter) -> Result<()> {
        for rule in &self.0 {
            if rule.when.as_ref().is_some_and(|when| !when.matches(document)) {
                continue;
            }
            let Some(each) = &rule.each else {
                rule.emit(document, ValueRef::NULL, out)?;
                continue;
            };
            // As in `$unwind`, a value that is no array counts as its only element.
            let Some(value) = each.get(document).filter(|value| !value.is_null()) else { continue };
            match value.as_array() {
                Some(mut elements) => {
                    elements.try_for_each(|next| rule.emit(document, next, out))?
                }
                None => rule.emit(document, value, out)?,
            }
        }
        Ok(())
    }
}

impl Rule {
    fn parse(definition: &Definition<'_>, rule: &Document) -> Result<Self> {
        const PARTS: [&str; 4] = ["when", "each", "key", "value"];
        if let Some(name) = rule.keys().find(|name| !PARTS.contains(&name.as_str())) {
            return Err(definition.invalid(format!("a rule has {PARTS:?}, and no {name:?}")));
        }
        let when = match rule.get("when") {
            None => None,
            Some(Bson::Document(filter)) => Some(definition.predicate(filter)?),
            Some(_) => return Err(definition.invalid("a rule's when must be a filter")),
        };
        let each = match rule.get("each") {
            None => None,
            Some(Bson::String(field)) => Some(Path::parse(field)?),
            Some(_) => return Err(definition.invalid("a rule's each must name a field")),
        };
        let template = |value| Template::parse(definition, value, each.as_ref(), 0);
        let key =
            template(rule.get("key").ok_or_else(|| definition.invalid("a rule needs a key"))?)?;
        let value = template(rule.get("value").unwrap_or(&Bson::Null))?;
        Ok(Self { when, each, key, value })
    }

    fn emit(&self, document: DocRef<'_>, element: ValueRef<'_>, out: &mut Emitter) -> Result<()> {
        out.scratch.clear();
        let mut pair = DocBuilder::after(std::mem::take(&mut out.scratch));
        self.key.append("", document, element, &mut pair)?;
        self.value.append("", document, element, &mut pair)?;
        let pair = pair.finish();
        let mut values = DocRef::stored(&pair).values();
        let [key, value] = [(); 2].map(|()| values.next().unwrap_or(ValueRef::NULL));
        out.emit_raw(key, value)?;
        out.scratch = pair;
        Ok(())
    }
}

impl Template {
    fn parse(
        definition: &Definition<'_>,
        value: &Bson,
        each: Option<&Path>,
        depth: usize,
    ) -> Result<Self> {
        if depth > MAX_TEMPLATE_NESTING {
            let problem = format!("a key or value may nest at most {MAX_TEMPLATE_NESTING} deep");
            return Err(definition.invalid(problem));
        }
        let inner = |value| Self::parse(definition, value, each, depth + 1);
        Ok(match value {
            Bson::String(text) if text == "$$ROOT" => Self::Field(Base::Document, Vec::new()),
            Bson::String(text) if text.starts_with('$') => {
                let from_root = text.strip_prefix("$$ROOT.");
                let path = Path::parse(from_root.unwrap_or(&text[1..]))?;
                let bound = each.filter(|each| from_root.is_none() && path.starts_with(each));
                let names = path.parts().skip(bound.map_or(0, |each| each.parts().count()));
                let base = if bound.is_some() { Base::Element } else { Base::Document };
                Self::Field(base, names.map(<[u8]>::to_vec).collect())
            }
            Bson::Array(elements) => {
                Self::Array(elements.iter().map(inner).collect::<Result<_>>()?)
            }
            Bson::Document(fields) => match fields.iter().find(|(name, _)| name.starts_with('$')) {
                None => {
                    let field = |(name, value): (&String, _)| Ok((name.clone(), inner(value)?));
                    Self::Object(fields.iter().map(field).collect::<Result<_>>()?)
                }
                Some((name, literal)) if name == "$literal" && fields.len() == 1 => {
                    Self::Literal(Value::from_bson(literal)?)
                }
                Some((name, _)) => {
                    let problem =
                        format!("{name:?} is unknown here; only a lone $literal is known");
                    return Err(definition.invalid(problem));
                }
            },
            literal => Self::Literal(Value::from_bson(literal)?),
        })
    }

    fn append(
        &self,
        name: &str,
        document: DocRef<'_>,
        element: ValueRef<'_>,
        out: &mut DocBuilder,
    ) -> Result<()> {
        match self {
            Self::Literal(value) => out.append(name, value.as_ref()),
            Self::Field(base, names) => {
                let is_found = match (base, names.split_first()) {
                    (Base::Document, None) => {
                        out.append_document(name, document);
                        true
                    }
                    (Base::Document, Some((first, rest))) => {
                        document.get(first).is_some_and(|it| append_field(name, it, rest, out))
                    }
                    (Base::Element, _) => append_field(name, element, names, out),
                };
                if !is_found {
                    out.append(name, ValueRef::NULL);
                }
            }
            Self::Array(elements) => {
                out.begin_array(name);
                elements.iter().try_for_each(|next| next.append("", document, element, out))?;
                out.end();
            }
            Self::Object(fields) => {
                out.begin_document(name);
                for (name, field) in fields {
                    field.append(name, document, element, out)?;
                }
                out.end();
            }
        }
        if out.size() > MAX_EMITTED_BYTES { Err(too_much()) } else { Ok(()) }
    }
}

/// Appends what `names` lead to, and returns whether there is anything. As in an aggregation, an
/// array on the way gives an array of what each of its documents leads to.
fn append_field(name: &str, value: ValueRef<'_>, names: &[Vec<u8>], out: &mut DocBuilder) -> bool {
    let Some((first, rest)) = names.split_first() else {
        out.append(name, value);
        return true;
    };
    let step = |name, value: ValueRef<'_>, out: &mut DocBuilder| {
        let field = value.as_document().and_then(|document| document.get(first));
        field.is_some_and(|field| append_field(name, field, rest, out))
    };
    let Some(elements) = value.as_array() else { return step(name, value, out) };
    out.begin_array(name);
    for element in elements {
        step("", element, out);
    }
    out.end();
    true
}
