//! Hexadecimal digits, as hashes and tokens have them, two to a byte.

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
pub fn pack(text: &[u8], out: &mut Vec<u8>) {
    let value = |digit: u8| (digit & 15) + (digit >> 6) * 9;
    let (pairs, odd) = text.as_chunks();
    out.extend(pairs.iter().map(|&[high, low]| value(high) << 4 | value(low)));
    out.extend(odd.iter().map(|&high| value(high) << 4));
}

/// Fills `text` with the digits in `packed`. `None` if the filler of an odd number is not 0.
#[inline]
pub fn unpack(packed: &[u8], text: &mut [u8]) -> Option<()> {
    let (pairs, odd) = text.as_chunks_mut();
    pairs.iter_mut().zip(packed).for_each(|(pair, &byte)| *pair = DIGIT_PAIRS[usize::from(byte)]);
    if let [digit] = odd {
        let [high, b'0'] = DIGIT_PAIRS[usize::from(*packed.last()?)] else { return None };
        *digit = high;
    }
    Some(())
}
