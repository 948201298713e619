//! Operators on strings.

use super::call::{Call, or_return_null};
use super::shape::Named;
use super::text::coerced;
use crate::query::output::check_size;
use crate::query::value::Datum;
use crate::{Code, Result};
use bson::spec::ElementType;

pub(super) const TRIM: Named = Named::new(50696, 50694, &[("input", Some(50695)), ("chars", None)]);

pub(super) fn concatenate(call: Call<'_>) -> Result<Datum<'_>> {
    let mut joined = String::new();
    for operand in call.each() {
        let operand = operand?;
        let piece = or_return_null!(operand).as_str();
        let piece =
            piece.ok_or_else(|| call.wrong_type(Code(16702), "strings", operand.value()))?;
        check_size(joined.len() + piece.len())?;
        joined.push_str(piece);
    }
    Ok(Datum::new(joined.as_str()))
}

pub(super) fn length(call: Call<'_>, code: Code, measure: fn(&str) -> usize) -> Result<Datum<'_>> {
    let operand = call.argument(0)?;
    let text = operand.or_null().as_str();
    let text = text.ok_or_else(|| call.wrong_type(code, "a string", operand.value()))?;
    Ok(Datum::new(measure(text) as i32))
}

pub(super) fn binary_size(call: Call<'_>) -> Result<Datum<'_>> {
    let operand = call.argument(0)?;
    let operand = or_return_null!(operand);
    match operand.kind() {
        // Each has a length of four bytes, and one more: a terminator or a subtype.
        ElementType::String | ElementType::Binary => {
            Ok(Datum::new(operand.payload().len() as i32 - 5))
        }
        _ => Err(call.wrong_type(Code(51276), "a string or binData", Some(operand))),
    }
}

/// `$toLower` or `$toUpper`.
pub(super) fn recase(call: Call<'_>, change: fn(&str) -> String) -> Result<Datum<'_>> {
    Ok(Datum::new(change(&coerced(call, &call.argument(0)?)?).as_str()))
}

pub(super) fn compare_without_case(call: Call<'_>) -> Result<Datum<'_>> {
    let (left, right) = (call.argument(0)?, call.argument(1)?);
    let (left, right) = (coerced(call, &left)?, coerced(call, &right)?);
    let upper = |byte: u8| byte.to_ascii_uppercase();
    Ok(Datum::new(left.bytes().map(upper).cmp(right.bytes().map(upper)) as i32))
}

/// `$substrBytes`. A negative length takes the rest.
pub(super) fn some_bytes(call: Call<'_>) -> Result<Datum<'_>> {
    let (text, start, length) = (call.argument(0)?, call.argument(1)?, call.argument(2)?);
    let text = coerced(call, &text)?;
    let (start, length) =
        (call.number(start.or_null(), Code(16034))?, call.number(length.or_null(), Code(16035))?);
    let start = usize::try_from(call.truncated(start)?)
        .map_err(|_| call.fail(Code(50752), "needs a start of 0 or more"))?;
    let end = usize::try_from(call.truncated(length)?)
        .map_or(usize::MAX, |length| start.saturating_add(length));
    let (start, end) = (start.min(text.len()), end.min(text.len()));
    let code = Code(if text.is_char_boundary(start) { 28657 } else { 28656 });
    let piece = text.get(start..end);
    piece
        .map(Datum::new)
        .ok_or_else(|| call.fail(code, "would cut a character in two: use $substrCP"))
}

/// `$substrCP`.
pub(super) fn some_characters(call: Call<'_>) -> Result<Datum<'_>> {
    let (text, start, length) = (call.argument(0)?, call.argument(1)?, call.argument(2)?);
    let text = coerced(call, &text)?;
    let start = call.int(start.or_null(), Code(34450), Code(34451))?;
    let length = call.int(length.or_null(), Code(34452), Code(34453))?;
    let length = usize::try_from(length)
        .map_err(|_| call.fail(Code(34454), "needs a length of 0 or more"))?;
    let start =
        usize::try_from(start).map_err(|_| call.fail(Code(34455), "needs a start of 0 or more"))?;
    let rest = &text[byte_of_character(&text, start)..];
    Ok(Datum::new(&rest[..byte_of_character(rest, length)]))
}

/// Where the character of this index begins, or the end of the text.
pub(super) fn byte_of_character(text: &str, index: usize) -> usize {
    text.char_indices().nth(index).map_or(text.len(), |(at, _)| at)
}

type Trim = for<'t> fn(&'t str, &dyn Fn(char) -> bool) -> &'t str;

pub(super) fn trim(call: Call<'_>, trim: Trim) -> Result<Datum<'_>> {
    let input = call.argument(0)?;
    let input = call.string(or_return_null!(input), Code(50699))?;
    if !call.has(1) {
        return Ok(Datum::new(trim(input, &is_blank)));
    }
    let characters = call.argument(1)?;
    let characters = call.string(or_return_null!(characters), Code(50700))?;
    call.scope.budget.steps(characters.len())?;
    let characters: foldhash::HashSet<char> = characters.chars().collect();
    Ok(Datum::new(trim(input, &|character| characters.contains(&character))))
}

fn is_blank(character: char) -> bool {
    matches!(character, '\0' | '\t'..='\r' | ' ' | '\u{a0}' | '\u{1680}' | '\u{2000}'..='\u{200a}')
}
