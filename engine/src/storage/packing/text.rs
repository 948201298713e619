//! Two ways to shorten text that is too short for LZ4: hexadecimal digits, and templates.
//!
//! A *template* is a text with gaps in the place of its *variables*, which are the words and tokens
//! that have a digit in them. Most lines of a log, and most JSON bodies of one program, differ only there.

use crate::storage::files::Encoder;
use std::ops::{Range, RangeInclusive};

/// The lengths of the texts that are worth a template.
const TEMPLATE_BYTES: RangeInclusive<usize> = 16..=2048;

/// Each byte's two digits.
static DIGIT_PAIRS: [[u8; 2]; 256] = {
    let (digits, mut pairs, mut byte) = (b"0123456789abcdef", [[0; 2]; 256], 0);
    while byte < 256 {
        pairs[byte] = [digits[byte >> 4], digits[byte & 15]];
        byte += 1;
    }
    pairs
};

#[inline]
pub fn is_hex(text: &[u8]) -> bool {
    let is_digit = |byte: u8| byte.is_ascii_digit() | (b'a'..=b'f').contains(&byte);
    // A fold has no early exit, so it compiles to vector instructions.
    text.len() > 1
        && text.chunks(32).all(|part| part.iter().fold(true, |all, &b| all & is_digit(b)))
}

/// Appends text for which [`is_hex`] holds. An odd number of digits gets a 0 after it.
#[inline]
pub fn pack_hex(text: &[u8], out: &mut Vec<u8>) {
    let value = |digit: u8| (digit & 15) + (digit >> 6) * 9;
    let (pairs, odd) = text.as_chunks();
    out.extend(pairs.iter().map(|&[high, low]| value(high) << 4 | value(low)));
    out.extend(odd.iter().map(|&high| value(high) << 4));
}

/// Fills `text` with the digits in `packed`. `None` if the filler of an odd number is not 0.
#[inline]
pub fn unpack_hex(packed: &[u8], text: &mut [u8]) -> Option<()> {
    let (pairs, odd) = text.as_chunks_mut();
    pairs.iter_mut().zip(packed).for_each(|(pair, &byte)| *pair = DIGIT_PAIRS[usize::from(byte)]);
    if let [digit] = odd {
        let [high, b'0'] = DIGIT_PAIRS[usize::from(*packed.last()?)] else { return None };
        *digit = high;
    }
    Some(())
}

/// Whether `text` has several words. A token or a hash is one, and looking for its template would
/// only take time.
#[inline]
pub fn may_have_template(text: &[u8]) -> bool {
    let separators = || text.iter().map(|b| u16::from(!b.is_ascii_alphanumeric())).sum::<u16>();
    TEMPLATE_BYTES.contains(&text.len()) && usize::from(separators()) >= (text.len() / 12).max(3)
}

/// Appends the template of `text`: each stretch between two variables, after its length. Calls
/// `variable` with the place of each of those.
pub fn template(text: &[u8], out: &mut Vec<u8>, mut variable: impl FnMut(Range<usize>)) {
    let (mut done, mut word_end) = (0, 0);
    while let Some(digit) = text[done..].iter().position(u8::is_ascii_digit) {
        let around = |ends_it: fn(&u8) -> bool| {
            let (before, after) = text[done..].split_at(digit);
            let start = before.iter().rposition(ends_it).map_or(0, |at| at + 1);
            done + start..done + digit + after.iter().position(ends_it).unwrap_or(after.len())
        };
        // Base64 has signs at random places. Cut there, no two tokens would leave the same template.
        let token = (done + digit >= word_end)
            .then(|| around(|byte| is_separator(byte) && !b"-_+".contains(byte)))
            .inspect(|token| word_end = token.end)
            .filter(|token| is_mixed_case(&text[token.clone()]));
        let place = token.unwrap_or_else(|| around(is_separator));
        out.sized(&text[done..place.start]);
        done = place.end;
        variable(place);
    }
    out.sized(&text[done..]);
}

fn is_mixed_case(word: &[u8]) -> bool {
    word.iter().any(u8::is_ascii_uppercase) && word.iter().any(u8::is_ascii_lowercase)
}

fn is_separator(byte: &u8) -> bool {
    !byte.is_ascii_alphanumeric()
}
