//! Operators that look for one string in another: to locate it, to replace it or to split there.

use super::call::{Call, or_return_null, position};
use super::prepared::Prepared;
use super::regex;
use super::shape::Named;
use super::string::byte_of_character;
use crate::query::filter::pattern::finder::{Finder, Found};
use crate::query::output::{Output, check_size};
use crate::query::value::{Datum, as_regex};
use crate::{Code, Error, Result};
use ebbdb_index::{OwnedValue, Value};

pub(super) const REPLACE: Named = Named::new(
    51751,
    51750,
    &[("input", Some(51749)), ("find", Some(51748)), ("replacement", Some(51747))],
);

pub(super) fn byte_index(call: Call<'_>) -> Result<Datum<'_>> {
    index(call, [Code(40091), Code(40092)], |text, wanted, start, end| {
        let searched = text.as_bytes().get(start..end.min(text.len()))?;
        Some(start + memchr::memmem::find(searched, wanted.as_bytes())?)
    })
}

/// Here a match need only begin before the end.
pub(super) fn character_index(call: Call<'_>) -> Result<Datum<'_>> {
    index(call, [Code(40093), Code(40094)], |text, wanted, start, end| {
        if text.is_empty() {
            return (wanted.is_empty() && start == 0).then_some(0);
        }
        let rest = Some(&text[byte_of_character(text, start)..]).filter(|rest| !rest.is_empty())?;
        Some(start + rest[..rest.find(wanted)?].chars().count()).filter(|found| *found < end)
    })
}

fn index(
    call: Call<'_>,
    not_string: [Code; 2],
    find: fn(&str, &str, usize, usize) -> Option<usize>,
) -> Result<Datum<'_>> {
    let text = call.argument(0)?;
    let text = call.string(or_return_null!(text), not_string[0])?;
    let wanted = call.argument(1)?;
    let wanted = call.string(wanted.or_null(), not_string[1])?;
    let (start, end) = call.search_bounds(Code(40096), Code(40097))?;
    Ok(position(find(text, wanted, start, end)))
}

pub(super) fn prepare(call: Call) -> Result<Prepared> {
    let finder = call.if_constant(&[1], || finder(call, call.argument(1)?.or_null()));
    // A mistake in the pattern shows only once there is a text.
    Ok(Prepared { finder: finder.unwrap_or_default(), ..Prepared::default() })
}

fn finder(call: Call, wanted: Value) -> Result<Option<Finder>> {
    as_regex(wanted)
        .map(|(pattern, flags)| regex::compile(call, pattern, flags, Finder::new))
        .transpose()
}

fn check_wanted(call: Call, wanted: Value, code: Code) -> Result<()> {
    if wanted.as_str().is_some() || as_regex(wanted).is_some() {
        return Ok(());
    }
    Err(call.wrong_type(code, "a string or a regex", Some(wanted)))
}

/// Gives `each` at most so many of the places that hold a string or match a regular expression.
fn for_each_place(
    call: Call,
    text: &str,
    wanted: Value,
    most: usize,
    mut each: impl FnMut(Found) -> Result<()>,
) -> Result<()> {
    if let Some(finder) = call.prepared_or(|prepared| &prepared.finder, || finder(call, wanted))? {
        call.scope.budget.passes(text.len())?;
        return regex::matches(call, &finder, text, text.len())
            .take(most)
            .try_for_each(|found| each(found?));
    }
    text.match_indices(wanted.as_str().unwrap_or_default()).take(most).try_for_each(
        |(at, found)| {
            call.scope.budget.steps(1)?;
            each(Found { whole: at..at + found.len(), groups: Vec::new() })
        },
    )
}

/// What the groups of a regular expression capture goes between the pieces.
pub(super) fn split(call: Call<'_>) -> Result<Datum<'_>> {
    let (text, separator) = (call.argument(0)?, call.argument(1)?);
    let (text, separator) = (or_return_null!(text), or_return_null!(separator));
    let text = call.string(text, Code(40085))?;
    check_wanted(call, separator, Code(40086))?;
    if separator.as_str() == Some("") {
        return Err(call.fail(Code(40087), "needs a separator that is not empty"));
    }
    let (mut pieces, mut done) = (Output::new(), 0);
    let mut push = |piece: &str| pieces.push(OwnedValue::from(piece).as_value());
    for_each_place(call, text, separator, usize::MAX, |Found { whole, groups }| {
        push(&text[std::mem::replace(&mut done, whole.end)..whole.start])?;
        groups.into_iter().try_for_each(|group| push(&text[group.unwrap_or_default()]))
    })?;
    push(&text[done..])?;
    Ok(Datum::Owned(pieces.into_array()))
}

pub(super) fn replace(call: Call<'_>, most: usize) -> Result<Datum<'_>> {
    let (text, wanted, replacement) = (call.argument(0)?, call.argument(1)?, call.argument(2)?);
    let text = text.non_null().map(|text| call.string(text, Code(10503904))).transpose()?;
    wanted.non_null().map(|wanted| check_wanted(call, wanted, Code(10503903))).transpose()?;
    let replacement =
        replacement.non_null().map(|new| call.string(new, Code(10503902))).transpose()?;
    let (Some(text), Some(wanted), Some(replacement)) = (text, wanted.non_null(), replacement)
    else {
        return Ok(Datum::NULL);
    };
    let (mut replaced, mut done) = (String::new(), 0);
    for_each_place(call, text, wanted, most, |Found { whole, groups }| {
        if !groups.is_empty() {
            return Err(Error::unsupported(format!(
                "capturing groups in {}; (?: makes a group that is not one",
                call.name
            )));
        }
        let kept = &text[std::mem::replace(&mut done, whole.end)..whole.start];
        check_size(replaced.len() + kept.len() + replacement.len())?;
        call.scope.budget.bytes(replacement.len())?;
        replaced.extend([kept, replacement]);
        Ok(())
    })?;
    check_size(replaced.len() + text.len() - done)?;
    replaced.push_str(&text[done..]);
    Ok(Datum::new(replaced.as_str()))
}
