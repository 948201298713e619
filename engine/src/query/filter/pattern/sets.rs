//! The sets of characters that have names: `\d` and its like, POSIX classes and Unicode properties.
//!
//! They are spelled in the syntax of `regex_syntax`, which has the Unicode tables.

use super::scanner::Scanner;
use super::unsupported;
use crate::Result;
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

const ALPHANUMERIC: &str = r"\pL\pN";
const WORD: &str = r"\pL\pN_";
const SPACE: &str = r"\pZ\t-\r\x85\x{180e}";
const HORIZONTAL_SPACE: &str = r"\t\p{Zs}\x{180e}";

/// Accents and punctuation that no script shares in MongoDB's Unicode 14. With today's tables,
/// `\p{Greek}` would match the accent of a Latin letter.
const UNSHARED: &str = concat!(
    r"\xb7\x{2bc}-\x{341}\x{343}\x{344}\x{346}-\x{362}\x{374}\x{375}\x{589}\x{16eb}-\x{16ed}",
    r"\x{204f}\x{205a}\x{205d}\x{2e17}\x{2e30}\x{2e31}\x{2e3c}\x{2e41}\x{2ff0}-\x{2ffb}",
);

/// Each POSIX class, and what it becomes under `(*UCP)`.
const POSIX_CLASSES: [(&str, &str); 14] = [
    ("alnum", ALPHANUMERIC),
    ("alpha", r"\pL"),
    ("ascii", "[:ascii:]"),
    ("blank", HORIZONTAL_SPACE),
    ("cntrl", r"\p{Cc}"),
    ("digit", r"\p{Nd}"),
    ("graph", r"\pL\pM\pN\pP\pS\p{Cf}--\x{61c}\x{180e}\x{2066}-\x{2069}"),
    ("lower", r"\p{Ll}"),
    ("print", r"\pL\pM\pN\pP\pS\p{Cf}\p{Zs}--\x{61c}\x{2066}-\x{2069}"),
    ("punct", r"\pP[:punct:]"),
    ("space", SPACE),
    ("upper", r"\p{Lu}"),
    ("word", WORD),
    ("xdigit", "[:xdigit:]"),
];

/// What the classes with a name may hold.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Repertoire {
    Ascii,
    /// The pattern begins with `(*UCP)`.
    Unicode,
}

pub(super) fn range(first: char, last: char) -> ClassUnicode {
    ClassUnicode::new([ClassUnicodeRange::new(first, last)])
}

pub(super) fn holds(set: &ClassUnicode, character: char) -> bool {
    let before = set.ranges().partition_point(|range| range.end() < character);
    set.ranges().get(before).is_some_and(|range| range.start() <= character)
}

pub(super) fn everything() -> ClassUnicode {
    range('\0', char::MAX)
}

pub(super) fn all_but_newline() -> ClassUnicode {
    negated_if(true, range('\n', '\n'))
}

pub(super) fn negated_if(is_negated: bool, mut set: ClassUnicode) -> ClassUnicode {
    if is_negated {
        set.negate();
    }
    set
}

/// The line breaks of one character, other than `\r`.
pub(super) fn line_breaks() -> ClassUnicode {
    let ranges = [('\n', '\x0c'), ('\u{85}', '\u{85}'), ('\u{2028}', '\u{2029}')];
    ClassUnicode::new(ranges.map(|(first, last)| ClassUnicodeRange::new(first, last)))
}

/// `\d`, `\h`, `\s`, `\v` or `\w`. A capital letter gives the opposite.
pub(super) fn of_letter(letter: char, repertoire: Repertoire) -> Option<ClassUnicode> {
    let set = match letter.to_ascii_lowercase() {
        'd' => posix("digit", repertoire),
        's' => posix("space", repertoire),
        'w' => posix("word", repertoire),
        'h' => spelled(HORIZONTAL_SPACE),
        'v' => spelled(r"\n-\r\x85\x{2028}\x{2029}"),
        _ => None,
    };
    Some(negated_if(letter.is_ascii_uppercase(), set?))
}

pub(super) fn posix(name: &str, repertoire: Repertoire) -> Option<ClassUnicode> {
    let (_, unicode) = POSIX_CLASSES.iter().find(|(known, _)| *known == name)?;
    match repertoire {
        Repertoire::Ascii => spelled(&format!("[:{name}:]")),
        Repertoire::Unicode => spelled(unicode),
    }
}

/// Reads what follows `\p`: one letter, or a name in braces.
pub(super) fn property(scanner: &mut Scanner) -> Result<ClassUnicode> {
    let given = match scanner.take("{") {
        true => scanner.take_through("}"),
        false => Some(scanner.take_while(1, |letter| letter.is_ascii_alphabetic())),
    };
    let given = given.filter(|given| !given.is_empty());
    let given = given.ok_or_else(|| scanner.invalid(r"\p needs a letter, or a name in braces"))?;
    let (is_negated, given) = given.strip_prefix('^').map_or((false, given), |name| (true, name));
    let name = given.replace([' ', '\t', '\n', '\x0b', '\x0c', '\r', '-', '_'], "");
    let name = name.to_ascii_lowercase().replacen(':', "=", 1);
    if name.starts_with("bc=") || name.starts_with("bidiclass=") {
        return Err(unsupported("the property Bidi_Class"));
    }
    let unknown = format!(r"there is no property {given:?}: use a name such as L, Lu or Greek");
    let set = match named(&name) {
        Some(set) => set,
        None => {
            scanner.refuse_request(&unknown)?;
            looked_up(&name).ok_or_else(|| scanner.invalid(&unknown))?
        }
    };
    Ok(negated_if(is_negated, set))
}

/// The property with this name, which is in lower case and has no separators.
fn named(name: &str) -> Option<ClassUnicode> {
    match name.split_once('=') {
        Some(("sc" | "script", name)) => return script(name, "sc"),
        Some(("scx" | "scriptextensions", name)) => return script(name, "scx"),
        Some(_) => return None,
        None => {}
    }
    match name {
        "any" | "ascii" => looked_up(name),
        "l&" => looked_up("gc=lc"),
        // A string holds no surrogates.
        "cs" => Some(ClassUnicode::empty()),
        "xan" => spelled(ALPHANUMERIC),
        "xps" | "xsp" => spelled(SPACE),
        "xuc" => spelled(r"$@`\xa0-\x{10ffff}"),
        "xwd" => spelled(WORD),
        _ if name.starts_with("is") => None,
        _ => match looked_up(&format!("gc={name}")) {
            // PCRE2 knows a general category by its abbreviation alone.
            Some(category) => (name.len() <= 2).then_some(category),
            None => script(name, "scx").or_else(|| looked_up(name)),
        },
    }
}

/// The characters whose script is `name`, with those that have it as their property `also`.
fn script(name: &str, also: &str) -> Option<ClassUnicode> {
    if matches!(name, "unknown" | "zzzz") {
        return spelled(r"\p{Cn}\p{Co}");
    }
    let mut set = looked_up(&format!("{also}={name}"))?;
    set.difference(&spelled(UNSHARED)?);
    set.union(&looked_up(&format!("sc={name}"))?);
    Some(set)
}

fn looked_up(property: &str) -> Option<ClassUnicode> {
    // Anything else could end the braces, and be read as syntax.
    let is_plain = property.chars().all(|c| c.is_ascii_alphanumeric() || "=!.".contains(c));
    is_plain.then(|| spelled(&format!(r"\p{{{property}}}")))?
}

fn spelled(members: &str) -> Option<ClassUnicode> {
    match regex_syntax::parse(&format!("[{members}]")).ok()?.into_kind() {
        HirKind::Class(Class::Unicode(set)) => Some(set),
        HirKind::Literal(only) => str::from_utf8(&only.0).ok()?.chars().next().map(|c| range(c, c)),
        _ => None,
    }
}
