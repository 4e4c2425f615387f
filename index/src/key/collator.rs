//! The binding to ICU4X. Without the cargo feature `collation`, no [`Collator`] can be created.

use std::cmp::Ordering;

/// The validated options of a `collation` document. `None` is the locale's default.
#[cfg_attr(not(feature = "collation"), expect(dead_code))]
pub(super) struct CollatorSettings<'a> {
    pub locale: &'a str,
    pub strength: Option<i64>,
    pub case_level: Option<bool>,
    pub case_first: Option<&'a str>,
    pub numeric_ordering: Option<bool>,
    pub alternate: Option<&'a str>,
    pub max_variable: Option<&'a str>,
    pub backwards: Option<bool>,
}

#[cfg(feature = "collation")]
pub(super) struct Collator {
    collator: icu_collator::CollatorBorrowed<'static>,
    non_numeric_collator: icu_collator::CollatorBorrowed<'static>,
    description: String,
}

#[cfg(feature = "collation")]
impl Collator {
    pub fn new(settings: &CollatorSettings<'_>) -> Result<Self, String> {
        use icu_collator::options::{
            AlternateHandling, CaseLevel, CollatorOptions, MaxVariable, Strength,
        };
        use icu_collator::preferences::{CollationCaseFirst, CollationNumericOrdering};
        use icu_collator::{CollatorBorrowed, CollatorPreferences};

        // MongoDB writes `de_AT@collation=phonebook` for the language tag `de-AT-u-co-phonebk`.
        let tag = (settings.locale.replace('_', "-").replace("@collation=", "-u-co-"))
            .replace("phonebook", "phonebk")
            .replace("traditional", "trad")
            .replace("dictionary", "dict");
        let locale = icu_locale_core::Locale::try_from_str(&tag).map_err(|_| {
            format!(
                "invalid locale {:?}; expected one such as \"en\" or \"fr_CA\"",
                settings.locale
            )
        })?;
        if settings.backwards.is_some_and(|backwards| backwards != (tag == "fr-CA")) {
            return Err("\"backwards\" is true for the locale \"fr_CA\", and for no other".into());
        }
        let mut preferences = CollatorPreferences::from(&locale);
        if let Some(case_first) = settings.case_first {
            preferences.case_first = Some(match case_first {
                "upper" => CollationCaseFirst::Upper,
                "lower" => CollationCaseFirst::Lower,
                _ => CollationCaseFirst::False,
            });
        }
        if settings.numeric_ordering == Some(true) {
            preferences.numeric_ordering = Some(CollationNumericOrdering::True);
        }
        let mut options = CollatorOptions::default();
        options.strength = settings.strength.map(|strength| match strength {
            1 => Strength::Primary,
            2 => Strength::Secondary,
            3 => Strength::Tertiary,
            4 => Strength::Quaternary,
            _ => Strength::Identical,
        });
        options.case_level =
            settings.case_level.map(|is_on| if is_on { CaseLevel::On } else { CaseLevel::Off });
        options.alternate_handling = settings.alternate.map(|alternate| match alternate {
            "shifted" => AlternateHandling::Shifted,
            _ => AlternateHandling::NonIgnorable,
        });
        options.max_variable = settings.max_variable.map(|max_variable| match max_variable {
            "space" => MaxVariable::Space,
            _ => MaxVariable::Punctuation,
        });
        let create_collator = |preferences| {
            CollatorBorrowed::try_new(preferences, options)
                .map_err(|error| format!("no data for the locale {:?}: {error}", settings.locale))
        };
        let collator = create_collator(preferences)?;
        preferences.numeric_ordering = Some(CollationNumericOrdering::False);
        Ok(Self {
            description: format!("{locale} {:?}", collator.resolved_options()),
            non_numeric_collator: create_collator(preferences)?,
            collator,
        })
    }

    pub fn compare(&self, left: &[u8], right: &[u8]) -> Ordering {
        self.collator.compare_utf8(left, right)
    }

    pub fn compare_without_numbers(&self, left: &[u8], right: &[u8]) -> Ordering {
        self.non_numeric_collator.compare_utf8(left, right)
    }

    pub fn make_sort_key(&self, text: &[u8]) -> Vec<u8> {
        let mut sort_key = Vec::with_capacity(text.len() + 8);
        let Ok(()) = self.collator.write_sort_key_utf8_to(text, &mut sort_key);
        sort_key
    }

    pub fn get_description(&self) -> &str {
        &self.description
    }
}

#[cfg(not(feature = "collation"))]
pub(super) struct Collator(std::convert::Infallible);

#[cfg(not(feature = "collation"))]
impl Collator {
    pub fn new(settings: &CollatorSettings<'_>) -> Result<Self, String> {
        Err(format!("the locale {:?} needs the cargo feature \"collation\"", settings.locale))
    }

    pub fn compare(&self, _left: &[u8], _right: &[u8]) -> Ordering {
        match self.0 {}
    }

    pub fn compare_without_numbers(&self, _left: &[u8], _right: &[u8]) -> Ordering {
        match self.0 {}
    }

    pub fn make_sort_key(&self, _text: &[u8]) -> Vec<u8> {
        match self.0 {}
    }

    pub fn get_description(&self) -> &str {
        match self.0 {}
    }
}
