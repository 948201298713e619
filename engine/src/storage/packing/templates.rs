//! Finding the templates of a group's texts.
//!
//! A *template* is a text with gaps in the place of its *variables*, which are the words and tokens that
//! have a digit in them. Most lines of a log, and most JSON bodies of one program, differ only there. A
//! variable that is the same in all texts of one template, as the year is, gets no gap.

use super::strings::{StringId, Strings};
use crate::storage::files::Encoder;
use std::ops::{Range, RangeInclusive};

/// The lengths of the texts that are worth a template.
const TEMPLATE_BYTES: RangeInclusive<usize> = 16..=2048;

#[derive(Default)]
pub struct Templates {
    /// In the order of their texts.
    uses: Vec<Use>,
    /// The places of the variables of all those texts.
    variables: Vec<Range<usize>>,
    by_template: foldhash::HashMap<StringId, Agreement>,
    scratch: Vec<u8>,
}

/// A text that has a template.
#[derive(Clone)]
struct Use {
    text: StringId,
    template: StringId,
    variables: Range<usize>,
}

/// What the texts of one template have in common.
struct Agreement {
    first: Use,
    /// A bit for each of the first 64 variables that is the same in all of them.
    constants: u64,
}

impl Templates {
    /// Counts among the `strings` the template of each text that has come only once.
    pub fn find(&mut self, strings: &mut Strings) {
        self.uses.clear();
        self.variables.clear();
        self.by_template.clear();
        // Templates are changed below, so none may double as a value with the same bytes.
        for text in strings.count_anew() {
            let first = self.variables.len();
            if strings.is_single_text(text) && may_have_template(strings.bytes_of(text)) {
                find_variables(strings.bytes_of(text), &mut self.variables);
            }
            if self.variables.len() > first {
                self.scratch.clear();
                write_template(strings.bytes_of(text), &self.variables[first..], &mut self.scratch);
                let template = strings.count(&self.scratch, false);
                self.note(Use { text, template, variables: first..self.variables.len() }, strings);
            }
        }
        let mut agreements = Vec::from_iter(self.by_template.values());
        agreements.retain(|it| strings.uses(it.first.template) > 1);
        for Agreement { first, constants } in agreements {
            let gaps = gaps(&self.variables[first.variables.clone()], *constants);
            self.scratch.clear();
            write_template(strings.bytes_of(first.text), gaps, &mut self.scratch);
            strings.replace(first.template, &self.scratch);
        }
    }

    /// The template of a text, and the places in the text of what fills its gaps.
    #[inline]
    pub fn of(&self, text: StringId) -> Option<(StringId, impl Iterator<Item = &Range<usize>>)> {
        let own = &self.uses[self.uses.binary_search_by_key(&text, |it| it.text).ok()?];
        let constants = self.by_template.get(&own.template)?.constants;
        Some((own.template, gaps(&self.variables[own.variables.clone()], constants)))
    }

    fn note(&mut self, new: Use, strings: &Strings) {
        let words = |of: &Use| {
            let text = strings.bytes_of(of.text);
            self.variables[of.variables.clone()].iter().map(move |place| &text[place.clone()])
        };
        let agreement = self.by_template.entry(new.template);
        let Agreement { first, constants } =
            agreement.or_insert_with(|| Agreement { first: new.clone(), constants: u64::MAX });
        for (n, (known, own)) in words(first).zip(words(&new)).take(64).enumerate() {
            if *constants >> n & 1 == 1 && known != own {
                *constants ^= 1 << n;
            }
        }
        self.uses.push(new);
    }
}

fn gaps(variables: &[Range<usize>], constants: u64) -> impl Iterator<Item = &Range<usize>> {
    let has_gap = move |n: &usize| *n >= 64 || constants >> n & 1 == 0;
    (0..variables.len()).filter(has_gap).map(|n| &variables[n])
}

/// Appends each stretch of `text` around the `gaps`, after its length.
fn write_template<'g>(
    text: &[u8],
    gaps: impl IntoIterator<Item = &'g Range<usize>>,
    out: &mut Vec<u8>,
) {
    let mut done = 0;
    for gap in gaps {
        out.sized(&text[done..gap.start]);
        done = gap.end;
    }
    out.sized(&text[done..]);
}

/// Whether `text` has several words. A token or a hash is one, and looking for its template would
/// only take time.
#[inline]
fn may_have_template(text: &[u8]) -> bool {
    let separators = || text.iter().map(|byte| u16::from(is_separator(byte))).sum::<u16>();
    TEMPLATE_BYTES.contains(&text.len()) && usize::from(separators()) >= (text.len() / 12).max(3)
}

/// Appends the place of each variable in `text`.
pub(super) fn find_variables(text: &[u8], places: &mut Vec<Range<usize>>) {
    let (mut done, mut token_end) = (0, 0);
    while let Some(digit) = text[done..].iter().position(u8::is_ascii_digit) {
        let around = |ends_it: fn(&u8) -> bool| {
            let (before, after) = text[done..].split_at(digit);
            let start = before.iter().rposition(ends_it).map_or(0, |at| at + 1);
            done + start..done + digit + after.iter().position(ends_it).unwrap_or(after.len())
        };
        // Base64 has signs at random places. Cut there, no two tokens would leave the same template.
        let token = (done + digit >= token_end)
            .then(|| around(|byte| is_separator(byte) && !b"-_+".contains(byte)))
            .inspect(|token| token_end = token.end)
            .filter(|token| is_mixed_case(&text[token.clone()]));
        let place = token.unwrap_or_else(|| around(is_separator));
        done = place.end;
        places.push(place);
    }
}

fn is_mixed_case(word: &[u8]) -> bool {
    word.iter().any(u8::is_ascii_uppercase) && word.iter().any(u8::is_ascii_lowercase)
}

fn is_separator(byte: &u8) -> bool {
    !byte.is_ascii_alphanumeric()
}
