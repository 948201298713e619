//! `$regexMatch`, `$regexFind` and `$regexFindAll`.

use super::call::Call;
use super::prepared::Prepared;
use super::shape::Named;
use crate::query::filter::pattern::finder::{Finder, Found, Matcher};
use crate::query::output::Output;
use crate::query::value::{Datum, as_regex};
use crate::{Code, Error, Result};
use ebbdb_index::{OwnedValue, Value};

pub(super) const SEARCH: Named =
    Named::new(51103, 31024, &[("input", Some(31022)), ("regex", Some(31023)), ("options", None)]);

/// A search for a match of any length may read all the rest of the text, but seldom does. It pays
/// for one byte in so many.
const SELDOM: usize = 32;

/// Starting a search and noting its groups, in steps.
const SEARCH_STEPS: usize = 8;

type Compile<T> = fn(&str, &str) -> Result<T>;

pub(super) fn compile<T>(call: Call, pattern: &str, flags: &str, compile: Compile<T>) -> Result<T> {
    call.scope.budget.pattern()?;
    compile(pattern, flags).map_err(|error| match error {
        // An invalid pattern has another code here than in a filter.
        Error::Refused { code: Code(51091), message } => Error::refused(Code(51111), message),
        other => other,
    })
}

/// `None` if the pattern is null.
fn read<T>(call: Call, new: Compile<T>) -> Result<Option<T>> {
    let (regex, options) = (call.argument(1)?, call.argument(2)?);
    let source = regex.non_null().map(|regex| {
        let source = as_regex(regex).or_else(|| Some((regex.as_str()?, "")));
        source.ok_or_else(|| call.wrong_type(Code(51105), "a string or a regex", Some(regex)))
    });
    let source = source.transpose()?;
    let options =
        options.non_null().map(|options| call.string(options, Code(51106))).transpose()?;
    let (code, problem) = match (source, options) {
        (Some((_, flags)), Some(_)) if !flags.is_empty() => {
            (51107, "has flags in both regex and options")
        }
        (Some((pattern, _)), _) if pattern.contains('\0') => {
            (51109, "cannot take a zero byte: write \\x00")
        }
        (_, Some(options)) if options.contains('\0') => {
            (51110, "cannot take a zero byte as a flag")
        }
        (Some((pattern, flags)), _) => {
            return compile(call, pattern, options.unwrap_or(flags), new).map(Some);
        }
        (None, _) => return Ok(None),
    };
    Err(call.fail(Code(code), problem))
}

pub(super) fn prepare_matcher(call: Call) -> Result<Prepared> {
    let matcher = call.if_constant(&[1, 2], || read(call, Matcher::new))?;
    Ok(Prepared { matcher, ..Prepared::default() })
}

pub(super) fn prepare_finder(call: Call) -> Result<Prepared> {
    let finder = call.if_constant(&[1, 2], || read(call, Finder::new))?;
    Ok(Prepared { finder, ..Prepared::default() })
}

fn text<'t>(call: Call, input: &'t Datum) -> Result<Option<&'t str>> {
    call.scope.budget.passes(input.or_null().payload().len())?;
    input.non_null().map(|input| call.string(input, Code(51104))).transpose()
}

pub(super) fn is_match(call: Call<'_>) -> Result<Datum<'_>> {
    let matcher = call.prepared_or(|prepared| &prepared.matcher, || read(call, Matcher::new))?;
    let input = call.argument(0)?;
    let both = text(call, &input)?.and(matcher);
    Ok(Datum::new(both.is_some_and(|matcher| matcher.accepts(input.or_null()))))
}

pub(super) fn find(call: Call<'_>) -> Result<Datum<'_>> {
    let mut first = Datum::NULL;
    describe_matches(call, 1, |found| {
        first = Datum::copy_of(Some(found));
        Ok(())
    })?;
    Ok(first)
}

pub(super) fn find_all(call: Call<'_>) -> Result<Datum<'_>> {
    let mut all = Output::new();
    describe_matches(call, usize::MAX, |found| all.push(found))?;
    Ok(Datum::Owned(all.into_array()))
}

/// Gives `each` the document that describes a match, for at most so many.
fn describe_matches(
    call: Call,
    most: usize,
    mut each: impl FnMut(Value) -> Result<()>,
) -> Result<()> {
    let finder = call.prepared_or(|prepared| &prepared.finder, || read(call, Finder::new))?;
    let input = call.argument(0)?;
    let Some((text, finder)) = text(call, &input)?.zip(finder) else { return Ok(()) };
    let (mut passed_bytes, mut passed_characters) = (0, 0);
    // After its first search, MongoDB starts none at the end of the text.
    for found in matches(call, &finder, text, text.len().saturating_sub(1)).take(most) {
        let Found { whole, groups } = found?;
        passed_characters += text[passed_bytes..whole.start].chars().count() as i32;
        passed_bytes = whole.start;
        let mut captures = Output::new();
        for group in groups {
            captures.push(group.map_or(Datum::NULL, |group| Datum::new(&text[group])).or_null())?;
        }
        let parts = [
            ("match", text[whole].into()),
            ("idx", passed_characters.into()),
            ("captures", captures.into_array()),
        ];
        let parts =
            parts.iter().map(|(name, value): &(_, OwnedValue)| (name.as_bytes(), value.as_value()));
        each(Value::of_document(&Output::document_of(parts)?))?;
    }
    Ok(())
}

/// The matches in turn, until a search would start after the byte `last_start`.
pub(super) fn matches<'t>(
    call: Call<'t>,
    finder: &'t Finder,
    text: &'t str,
    last_start: usize,
) -> impl Iterator<Item = Result<Found>> + 't {
    let (marked, mut from) = (finder.mark(text), 0);
    std::iter::from_fn(move || {
        let found = (from <= last_start).then(|| finder.find(text, &marked, from))??;
        let rest = &text[found.whole.end..];
        let skipped =
            if found.whole.is_empty() { rest.chars().next().map_or(1, char::len_utf8) } else { 0 };
        from = found.whole.end + skipped;
        let (budget, read_ahead) = (call.scope.budget, rest.len() / SELDOM);
        let paid =
            budget.bytes(finder.longest().map_or(read_ahead, |longest| longest.min(rest.len())));
        Some(paid.and_then(|()| budget.steps(SEARCH_STEPS + found.groups.len())).map(|()| found))
    })
}
