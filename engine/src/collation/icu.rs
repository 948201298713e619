//! Sort keys from ICU4X, which the feature `collation` compiles in.
//!
//! A segment's trees hold positions in the order of these keys, and its filters hold their hashes. So
//! a tree is of no use once a single key changes. Each index records the [`version_of`] its keys, and
//! is built again if that is no longer the current one.

use super::Settings;
use crate::{Error, Result};
use bson::RawDocumentBuf;
use ebbdb_index::{Collation, OwnedValue};

/// It must change whenever the test below finds other keys.
const KEYS_VERSION: &str = "icu4x-2.4";

/// What the keys of `collation` depend on. A program may be built with a later patch of ICU4X than
/// was tested here, so the key of a sample goes into it too.
pub(crate) fn version_of(collation: &Collation) -> String {
    let sample = OwnedValue::from("aA zZ-09 åßçñ ch ΩЖשع कกあア中한€😀");
    format!("{KEYS_VERSION}/{:08x}", crc32fast::hash(&collation.key(sample.as_value())))
}

#[cfg(feature = "collation")]
pub(super) fn collation(settings: &Settings, spec: RawDocumentBuf) -> Result<Collation> {
    use icu_collator::options::{
        AlternateHandling, CaseLevel, CollatorOptions, MaxVariable, Strength,
    };
    use icu_collator::preferences::{CollationCaseFirst, CollationNumericOrdering};
    use icu_collator::{Collator, CollatorPreferences};

    let tag = settings.locale.tag();
    let lacking = || Error::unsupported(format!("the collation of the locale {tag:?}"));
    let locale: icu_locale_core::Locale = tag.parse().map_err(|_| lacking())?;
    let mut preferences = CollatorPreferences::from(&locale);
    preferences.case_first = Some(match settings.case_first {
        "upper" => CollationCaseFirst::Upper,
        "lower" => CollationCaseFirst::Lower,
        _ => CollationCaseFirst::False,
    });
    preferences.numeric_ordering = Some(match settings.numeric_ordering {
        true => CollationNumericOrdering::True,
        false => CollationNumericOrdering::False,
    });
    let mut options = CollatorOptions::default();
    options.strength = Some(match settings.strength {
        1 => Strength::Primary,
        2 => Strength::Secondary,
        3 => Strength::Tertiary,
        4 => Strength::Quaternary,
        _ => Strength::Identical,
    });
    options.alternate_handling = Some(match settings.alternate {
        "shifted" => AlternateHandling::Shifted,
        _ => AlternateHandling::NonIgnorable,
    });
    options.max_variable = Some(match settings.max_variable {
        "space" => MaxVariable::Space,
        _ => MaxVariable::Punctuation,
    });
    options.case_level = Some(if settings.case_level { CaseLevel::On } else { CaseLevel::Off });
    let collator = Collator::try_new(preferences, options).map_err(|_| lacking())?;
    Ok(Collation::new(spec, move |text, out| {
        let Ok(()) = collator.write_sort_key_utf8_to(&with_short_runs(text), out);
    }))
}

/// The text, with an ignorable character after every 30 combining marks in a row, as in Unicode's
/// stream-safe format. The collator takes quadratic time for a run of some marks.
#[cfg(feature = "collation")]
fn with_short_runs(text: &[u8]) -> std::borrow::Cow<'_, [u8]> {
    const MAX_RUN: usize = 30;
    const GRAPHEME_JOINER: char = '\u{34f}';
    if text.len() <= 2 * MAX_RUN || text.is_ascii() {
        return text.into();
    }
    let classes = icu_normalizer::properties::CanonicalCombiningClassMapBorrowed::new();
    let (mut broken, mut run) = (String::with_capacity(text.len()), 0);
    for character in String::from_utf8_lossy(text).chars() {
        // These three Tibetan vowels have no combining class, but decompose into marks.
        let is_mark = classes.get_u8(character) != 0
            || matches!(character, '\u{f73}' | '\u{f75}' | '\u{f81}');
        if is_mark && run == MAX_RUN {
            broken.push(GRAPHEME_JOINER);
        }
        run = if is_mark { run % MAX_RUN + 1 } else { 0 };
        broken.push(character);
    }
    broken.into_bytes().into()
}

#[cfg(not(feature = "collation"))]
pub(super) fn collation(settings: &Settings, _: RawDocumentBuf) -> Result<Collation> {
    let tag = settings.locale.tag();
    Err(Error::unsupported(format!("the collation {tag:?} without its cargo feature `collation`")))
}

#[cfg(all(test, feature = "collation"))]
mod tests {
    use super::*;
    use crate::collation::{locales, parse};
    use bson::rawdoc;

    #[test]
    fn only_a_long_run_of_marks_is_broken_up() {
        let marks = |count| "\u{f71}".repeat(count);
        let unbroken = format!("a{}b{}", marks(30), marks(30));
        assert_eq!(with_short_runs(unbroken.as_bytes()), unbroken.as_bytes());
        let broken = [marks(30), marks(30), marks(1)].join("\u{34f}");
        assert_eq!(with_short_runs(marks(61).as_bytes()), broken.as_bytes());
    }

    /// If this fails, the dependency orders or encodes strings in another way. Then raise
    /// `KEYS_VERSION` along with the sums, so that stored indexes are built again.
    #[test]
    fn sort_keys_are_those_of_their_version() {
        let sum = |specs: &[RawDocumentBuf], text: String| {
            let (text, mut sum) = (OwnedValue::from(&*text), crc32fast::Hasher::new());
            specs.iter().for_each(|spec| sum.update(&parse(spec).unwrap().key(text.as_value())));
            sum.finalize()
        };
        let options = [
            rawdoc! { "locale": "en", "strength": 1, "caseLevel": true, "numericOrdering": true },
            rawdoc! { "locale": "en", "strength": 5, "alternate": "shifted", "caseFirst": "upper" },
        ];
        let locales: Vec<_> =
            locales::all_names().iter().map(|it| rawdoc! { "locale": &**it }).collect();
        let letters = (' '..'\u{250}').chain(('\u{250}'..'\u{d7a4}').step_by(61));
        let sums = (
            sum(&[rawdoc! { "locale": "en" }], ('\0'..'\u{20000}').collect()),
            sum(&options, ('\0'..'\u{3000}').collect()),
            sum(&locales, letters.chain("aachcsdždzsljllnyrr".chars()).collect()),
        );
        assert_eq!((KEYS_VERSION, sums), ("icu4x-2.4", (352192301, 1505951039, 1296706824)));
    }
}
