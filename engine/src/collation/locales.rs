//! The locales that MongoDB knows, and the defaults that each gives a collation.

use crate::{Code, Error, Result};

const LANGUAGES: &str = "af am ar as az be bg bn bo bs bs_Cyrl ca chr cs cy da de de_AT dsb dz ee el \
    en en_US en_US_POSIX eo es et fa fa_AF fi fil fo fr fr_CA ga gl gu ha haw he hi hr hsb hu hy id \
    ig is it ja ka kk kl km kn ko kok ky lb lkt ln lo lt lv mk ml mn mr ms mt my nb ne nl nn om or \
    pa pl ps pt ro ru se si sk sl smn sq sr sr_Latn sv sw ta te th to tr ug uk ur vi wae yi yo zh \
    zh_Hant zu";

/// Those for which MongoDB lists `normalization: true`. ICU4X normalizes in all.
const NORMALIZING: &str =
    "as bn el fa fa_AF gu he hi ig km kn kok mr my or pa ps si ta te th vi yi yo";

/// Each other order that can follow `@collation=`, its name in BCP 47, and the languages that have it.
const VARIANTS: [(&str, &str, &str); 9] = [
    ("compat", "compat", "ar"),
    ("dictionary", "dict", "si"),
    ("phonebook", "phonebk", "de de_AT"),
    ("phonetic", "phonetic", "ln"),
    ("pinyin", "pinyin", "zh_Hant"),
    ("stroke", "stroke", "zh"),
    ("traditional", "trad", "bn es fi kn vi"),
    ("unihan", "unihan", "ja ko zh zh_Hant"),
    ("zhuyin", "zhuyin", "zh zh_Hant"),
];

/// The orders that MongoDB has and EbbDB lacks.
const UNSUPPORTED_VARIANTS: &str = "big5han emoji eor gb2312han search searchjl standard";

fn is_among(names: &str, name: &str) -> bool {
    names.split(' ').any(|known| known == name)
}

#[derive(Clone, Copy)]
pub(super) struct Locale<'a> {
    language: &'a str,
    variant: Option<&'static str>,
}

impl<'a> Locale<'a> {
    pub fn named(name: &'a str) -> Result<Self> {
        let (language, variant) = name.split_once("@collation=").unzip();
        let language = language.unwrap_or(name);
        let known =
            VARIANTS.iter().find(|(own, _, all)| Some(*own) == variant && is_among(all, language));
        match (variant, known) {
            _ if !is_among(LANGUAGES, language) => {}
            (None, _) | (_, Some(_)) => {
                return Ok(Self { language, variant: known.map(|(_, tag, _)| *tag) });
            }
            (Some(variant), None) if is_among(UNSUPPORTED_VARIANTS, variant) => {
                return Err(Error::unsupported(format!("the collation {name:?}")));
            }
            _ => {}
        }
        let stem = language.split(['_', '-', '@']).next().filter(|stem| is_among(LANGUAGES, stem));
        let message = format!(
            "{:?} is no locale of a collation: use one such as {:?}, or \"simple\"",
            &name[..name.floor_char_boundary(64)],
            stem.unwrap_or("en")
        );
        Err(Error::refused(Code::BAD_VALUE, message))
    }

    /// Its name in BCP 47.
    pub fn tag(self) -> String {
        let variant = self.variant.map(|variant| format!("-u-co-{variant}"));
        self.language.replace('_', "-") + &variant.unwrap_or_default()
    }

    pub fn case_first(self) -> &'static str {
        if is_among("da mt", self.language) { "upper" } else { "off" }
    }

    pub fn alternate(self) -> &'static str {
        if self.language == "th" { "shifted" } else { "non-ignorable" }
    }

    pub fn is_backwards(self) -> bool {
        self.language == "fr_CA"
    }

    pub fn normalizes(self) -> bool {
        is_among(NORMALIZING, self.language)
    }
}

#[cfg(all(test, feature = "collation"))]
pub(super) fn all_names() -> Vec<String> {
    let variants = VARIANTS.iter().flat_map(|(variant, _, languages)| {
        languages.split(' ').map(move |language| format!("{language}@collation={variant}"))
    });
    LANGUAGES.split(' ').map(String::from).chain(variants).collect()
}
