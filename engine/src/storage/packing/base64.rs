//! Text in the characters of Base64, as tokens and keys have it, four characters to three bytes.
//!
//! This is not Base64's own order of bits. A *block* of up to 64 characters is cut into four equal
//! quarters. The first three give the low six bits of the bytes, and the fourth is spread over their
//! top bits. So every step treats 16 bytes alike, and compiles to vector instructions.
//!
//! The last one to four characters of a text stay as they are, since they may be the padding `=`.

const LANES: usize = 16;
const BLOCK: usize = 4 * LANES;
/// Shorter text gains too little.
const MIN_CHARACTERS: usize = 20;

type Lanes = [u8; LANES];

/// The characters for 62 and 63. Those before them are `A` to `Z`, `a` to `z` and `0` to `9`.
#[derive(Clone, Copy)]
pub struct Alphabet([u8; 2]);

impl Alphabet {
    pub const URL: Self = Self(*b"-_");
    pub const STANDARD: Self = Self(*b"+/");

    /// Whether `text` is long enough to be packed, and has no other characters.
    #[inline]
    pub fn suits(self, text: &[u8]) -> bool {
        let Self([c62, c63]) = self;
        let has = |c: u8| {
            ((c | 32).wrapping_sub(b'a') < 26)
                | (c.wrapping_sub(b'0') < 10)
                | (c == c62)
                | (c == c63)
        };
        // A fold has no early exit, so it compiles to vector instructions.
        let has_all = |lanes: &Lanes| lanes.iter().fold(true, |all, &c| all & has(c));
        let body = &text[..packed_characters(text.len())];
        text.len() >= MIN_CHARACTERS
            && body.as_chunks().0.iter().chain(body.last_chunk()).all(has_all)
    }

    /// Appends text that it [suits](Alphabet::suits).
    #[inline]
    pub fn pack(self, text: &[u8], out: &mut Vec<u8>) {
        let (body, tail) = text.split_at(packed_characters(text.len()));
        for block in body.chunks(BLOCK) {
            let (mut padded, width) = ([0; BLOCK], block.len() / 4);
            padded[..block.len()].copy_from_slice(block);
            let values = padded.map(|character| self.value(character));
            let fourth = &values[3 * width..][..LANES];
            for quarter in 0..3 {
                let own = &values[quarter * width..][..LANES];
                let bytes: Lanes =
                    std::array::from_fn(|at| own[at] | fourth[at] >> (2 * quarter) << 6);
                out.extend_from_slice(&bytes);
                out.truncate(out.len() - (LANES - width));
            }
        }
        out.extend_from_slice(tail);
    }

    /// Writes `len` characters to the start of `room`, which must have 16 bytes to spare, from the start
    /// of `packed`.
    #[inline]
    pub fn unpack(self, packed: &[u8], len: usize, room: &mut [u8]) -> Option<()> {
        if packed.len() < packed_len(len) + LANES {
            return self.unpack_at_end(packed.get(..packed_len(len))?, len, room);
        }
        let body = packed_characters(len);
        for start in (0..body).step_by(BLOCK) {
            let (width, bytes) = ((body - start).min(BLOCK) / 4, &packed[start / 4 * 3..]);
            let quarter = |n: usize| bytes.get(n * width..)?.first_chunk();
            let quarters = self.characters([quarter(0)?, quarter(1)?, quarter(2)?]);
            for (n, characters) in quarters.as_chunks::<LANES>().0.iter().enumerate() {
                *room.get_mut(start + n * width..)?.first_chunk_mut()? = *characters;
            }
        }
        let tail: &[u8; 4] = packed[body / 4 * 3..].first_chunk()?;
        *room.get_mut(body..)?.first_chunk_mut()? = *tail;
        Some(())
    }

    /// Unpacking reads a little past the text, and the last record may have nothing there.
    #[cold]
    fn unpack_at_end(self, packed: &[u8], len: usize, room: &mut [u8]) -> Option<()> {
        self.unpack(&[packed, &[0; LANES]].concat(), len, room)
    }

    #[inline(always)]
    fn value(self, character: u8) -> u8 {
        let Self([c62, c63]) = self;
        let alphanumeric = character
            .wrapping_add(4)
            .wrapping_sub(if character >= b'A' { 69 } else { 0 })
            .wrapping_sub(if character >= b'a' { 6 } else { 0 });
        if character == c62 {
            62
        } else if character == c63 {
            63
        } else {
            alphanumeric
        }
    }

    /// The four quarters of a block, from its three. Inlined, this is no longer vectorised.
    #[inline(never)]
    fn characters(self, [a, b, c]: [&Lanes; 3]) -> [u8; BLOCK] {
        let Self([c62, c63]) = self;
        let steps = [
            (26, b'a' - b'Z' - 1),
            (52, b'0'.wrapping_sub(b'z' + 1)),
            (62, c62.wrapping_sub(b'9' + 1)),
            (63, c63.wrapping_sub(c62 + 1)),
        ];
        let mut block = [0; BLOCK];
        for at in 0..LANES {
            block[at] = a[at] & 63;
            block[LANES + at] = b[at] & 63;
            block[2 * LANES + at] = c[at] & 63;
            block[3 * LANES + at] = a[at] >> 6 | b[at] >> 6 << 2 | c[at] >> 6 << 4;
        }
        for value in &mut block {
            let step = |&(least, step): &(i8, u8)| if *value as i8 >= least { step } else { 0 };
            *value = steps.iter().map(step).fold(*value + b'A', u8::wrapping_add);
        }
        block
    }
}

/// How many bytes a text of `len` characters takes.
#[inline(always)]
pub fn packed_len(len: usize) -> usize {
    len - packed_characters(len) / 4
}

#[inline(always)]
fn packed_characters(len: usize) -> usize {
    len.saturating_sub(1) / 4 * 4
}
