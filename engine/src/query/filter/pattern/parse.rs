//! Turns a pattern into the tree that an automaton is built from.

use super::escape::{self, Escape};
use super::group::{self, Flags, Opening};
use super::line_ends::LineEnds;
use super::scanner::{Count, Scanner};
use super::sets::{self, Repertoire};
use super::{Marks, Origin, class, unsupported, words};
use crate::Result;
use regex_syntax::hir::{Capture, ClassUnicode, Hir, Look, Repetition};
use std::mem;

/// PCRE2's limit.
const MAX_NESTING: usize = 250;

/// Building the automaton recurses once for each level of the tree. A group makes up to three: its
/// quantifier, its branches and their items.
const MAX_LEVELS: usize = 128;

/// What the flag `x` passes over.
const BLANKS: &str = " \t\n\x0b\x0c\r\u{85}\u{200e}\u{200f}\u{2028}\u{2029}";

/// What will be asked of the pattern.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// Whether it matches. Nothing is captured, and laziness changes nothing.
    Test,
    /// Where it matches, and what its groups capture.
    Find,
}

/// The tree, what it needs marked, and how many groups capture.
pub(super) fn parse(
    pattern: &str,
    options: &str,
    origin: Origin,
    purpose: Purpose,
) -> Result<(Hir, Marks, u32)> {
    let mut scanner = Scanner::new(pattern, origin);
    let mut repertoire = Repertoire::Ascii;
    while let Some(setting) = ["(*UCP)", "(*UTF)", "(*UTF8)"].into_iter().find(|s| scanner.take(s))
    {
        if setting == "(*UCP)" {
            repertoire = Repertoire::Unicode;
        }
    }
    let words = repertoire == Repertoire::Unicode && words::may_have_boundary(pattern);
    let mut parser = Parser {
        scanner,
        purpose,
        repertoire,
        group: Group { flags: Flags::of(options), ..Group::default() },
        outer: Vec::new(),
        captures: 0,
        names: Vec::new(),
        marks: Marks { words, ..Marks::default() },
    };
    while let Some(next) = parser.next()? {
        parser.item(next)?;
    }
    if !parser.outer.is_empty() {
        return Err(scanner.invalid("a ( is never closed"));
    }
    let tree = match purpose {
        Purpose::Test => starting_at_a_character(parser.group.finish(), parser.marks),
        Purpose::Find => parser.group.finish(),
    };
    Ok((tree, parser.marks, parser.captures))
}

/// The automaton tries every byte as a start, and `\B` holds between the bytes of one character.
fn starting_at_a_character(tree: Hir, marks: Marks) -> Hir {
    if !marks.words && !tree.properties().look_set().contains(Look::WordAsciiNegate) {
        return tree;
    }
    let skipped = repeated(marks.one_of(sets::everything()), (0, None), true);
    Hir::concat(vec![Hir::look(Look::Start), skipped, tree])
}

fn levels(tree: &Hir) -> usize {
    1 + tree.kind().subs().iter().map(levels).max().unwrap_or(0)
}

fn repeated(item: Hir, (min, max): Count, greedy: bool) -> Hir {
    Hir::repetition(Repetition { min, max, greedy, sub: Box::new(item) })
}

/// A group that is still open, or the whole pattern.
#[derive(Default)]
struct Group {
    flags: Flags,
    branches: Vec<Hir>,
    /// The branch being read.
    items: Vec<Hir>,
    may_repeat_last: bool,
    /// Its number, if what it captures is wanted.
    capture: Option<u32>,
    /// In `(?|`: how many groups captured before it, and the most after any of its branches.
    shared_numbers: Option<(u32, u32)>,
}

impl Group {
    fn end_branch(&mut self) {
        self.branches.push(Hir::concat(mem::take(&mut self.items)));
        self.may_repeat_last = false;
    }

    fn finish(mut self) -> Hir {
        self.end_branch();
        let tree = Hir::alternation(self.branches);
        match self.capture {
            Some(index) => Hir::capture(Capture { index, name: None, sub: Box::new(tree) }),
            None => tree,
        }
    }
}

struct Parser<'a> {
    scanner: Scanner<'a>,
    purpose: Purpose,
    repertoire: Repertoire,
    group: Group,
    outer: Vec<Group>,
    /// The number of the last capturing group.
    captures: u32,
    names: Vec<(&'a str, u32)>,
    marks: Marks,
}

impl<'a> Parser<'a> {
    /// The next character that means something.
    fn next(&mut self) -> Result<Option<char>> {
        self.skip_nothing()?;
        Ok(self.scanner.next())
    }

    fn skip_nothing(&mut self) -> Result<()> {
        let (scanner, is_extended) = (&mut self.scanner, self.group.flags.extended);
        loop {
            if is_extended {
                scanner.take_while(usize::MAX, |next| BLANKS.contains(next));
            }
            if is_extended && scanner.take("#") {
                scanner.take_through_or_all("\n");
            } else if scanner.take("(?#") {
                if !scanner.rest.contains(')') {
                    scanner.refuse_request("a (?# is never closed")?;
                }
                scanner.take_through_or_all(")");
            } else if !(scanner.take(r"\E") || scanner.take(r"\Q\E")) {
                return Ok(());
            }
        }
    }

    fn item(&mut self, first: char) -> Result<()> {
        let flags = self.group.flags;
        match first {
            '\\' if self.scanner.take("Q") => {
                self.scanner.take_through_or_all(r"\E").chars().for_each(|c| self.character(c));
            }
            '\\' => match escape::read(&mut self.scanner, self.repertoire, Some(self.captures))? {
                Escape::Character(character) => self.character(character),
                Escape::Set(set) => self.one_of(set),
                Escape::Letter(letter) => self.escaped_letter(letter)?,
            },
            '[' if self.scanner.take("[:<:]]") => self.word_edge(Look::WordStartAscii),
            '[' if self.scanner.take("[:>:]]") => self.word_edge(Look::WordEndAscii),
            '[' => {
                let set = class::read(&mut self.scanner, flags, self.repertoire)?;
                self.one_of(set);
            }
            '.' if flags.dot_takes_newline => self.one_of(sets::everything()),
            '.' => self.one_of(sets::all_but_newline()),
            '^' if flags.multi_line => self.line_assertion(LineEnds::start_of_line),
            '^' => self.assertion(Hir::look(Look::Start)),
            '$' if flags.multi_line => self.line_assertion(LineEnds::end_of_line),
            '$' => self.line_assertion(LineEnds::end_of_text),
            '(' => self.open()?,
            '|' => self.next_branch(),
            ')' => self.close()?,
            '*' => self.repeat((0, None))?,
            '+' => self.repeat((1, None))?,
            '?' => self.repeat((0, Some(1)))?,
            '{' if let Some(count) = self.scanner.count()? => self.repeat(count)?,
            plain => self.character(plain),
        }
        Ok(())
    }

    fn escaped_letter(&mut self, letter: char) -> Result<()> {
        match letter {
            'G' | 'K' if self.purpose == Purpose::Find => {
                return Err(unsupported(&format!(r"finding with \{letter}")));
            }
            // A search always begins at the start of the text, which is where `\G` holds.
            'A' | 'G' => self.assertion(Hir::look(Look::Start)),
            'z' => self.assertion(Hir::look(Look::End)),
            'Z' => self.line_assertion(LineEnds::end_of_text),
            'b' => self.assertion(Hir::look(Look::WordAscii)),
            'B' => self.assertion(Hir::look(Look::WordAsciiNegate)),
            // It changes only which part of the text is reported.
            'K' => self.assertion(Hir::empty()),
            'N' => {
                let mut ahead = self.scanner;
                if ahead.take("{") && ahead.count()?.is_none() {
                    return Err(ahead.invalid(r"characters have no names: write \x{20ac}"));
                }
                self.one_of(sets::all_but_newline());
            }
            'R' => {
                let line_break = self.marks.line_ends.line_break(sets::line_breaks());
                self.atom(line_break);
            }
            'g' if self.scanner.rest.starts_with(['<', '\'']) => Err(unsupported("recursion"))?,
            'g' | 'k' => return Err(unsupported("backreferences")),
            'C' => return Err(unsupported(r"single bytes (\C)")),
            'X' => return Err(unsupported(r"grapheme clusters (\X)")),
            _ => return Err(self.scanner.invalid(&format!(r"there is no escape \{letter}"))),
        }
        Ok(())
    }

    fn character(&mut self, character: char) {
        self.one_of(self.group.flags.with_other_cases(sets::range(character, character)));
    }

    fn one_of(&mut self, set: ClassUnicode) {
        self.atom(self.marks.one_of(set));
    }

    fn atom(&mut self, atom: Hir) {
        self.group.items.push(atom);
        self.group.may_repeat_last = true;
    }

    fn assertion(&mut self, assertion: Hir) {
        self.group.items.push(assertion);
        self.group.may_repeat_last = false;
    }

    fn line_assertion(&mut self, make: fn(&mut LineEnds) -> Hir) {
        let assertion = make(&mut self.marks.line_ends);
        self.assertion(assertion);
    }

    /// `[[:<:]]` or `[[:>:]]`: a boundary, and then a test of its side, which a quantifier takes.
    fn word_edge(&mut self, side: Look) {
        self.assertion(Hir::look(Look::WordAscii));
        self.atom(Hir::look(side));
    }

    fn repeat(&mut self, count: Count) -> Result<()> {
        const NOTHING: &str = "a quantifier has nothing to repeat: escape it with a backslash";
        let item = self.group.items.pop().ok_or_else(|| self.scanner.invalid(NOTHING))?;
        if !mem::take(&mut self.group.may_repeat_last) {
            self.scanner.refuse_request(NOTHING)?;
        }
        self.skip_nothing()?;
        if self.scanner.take("+") {
            return Err(unsupported("possessive quantifiers"));
        }
        let is_lazy = self.scanner.take("?") != self.group.flags.lazy;
        self.group.items.push(repeated(item, count, !is_lazy || self.purpose == Purpose::Test));
        Ok(())
    }

    fn open(&mut self) -> Result<()> {
        let mut inner = Group { flags: self.group.flags, ..Group::default() };
        match group::open(&mut self.scanner, inner.flags)? {
            Opening::Setting(flags) => {
                (self.group.flags, self.group.may_repeat_last) = (flags, false);
                return Ok(());
            }
            Opening::Plain(flags) => inner.flags = flags,
            Opening::SharedNumbers => inner.shared_numbers = Some((self.captures, self.captures)),
            Opening::Capturing(name) => {
                self.captures += 1;
                inner.capture = (self.purpose == Purpose::Find).then_some(self.captures);
                name.map_or(Ok(()), |name| self.name_last_capture(name))?;
            }
        }
        if self.outer.len() == MAX_NESTING {
            return Err(self.scanner.invalid(&format!("groups nest at most {MAX_NESTING} deep")));
        }
        self.outer.push(mem::replace(&mut self.group, inner));
        Ok(())
    }

    fn name_last_capture(&mut self, name: &'a str) -> Result<()> {
        let clashes = |&(other, number): &(&str, u32)| match number == self.captures {
            true => other != name,
            false => other == name && !self.group.flags.names_may_repeat,
        };
        if self.names.iter().any(clashes) {
            return Err(self.scanner.invalid(&format!("the name {name:?} clashes with another")));
        }
        self.names.push((name, self.captures));
        Ok(())
    }

    fn next_branch(&mut self) {
        if let Some((before, most)) = &mut self.group.shared_numbers {
            *most = mem::replace(&mut self.captures, *before).max(*most);
        }
        self.group.end_branch();
    }

    fn close(&mut self) -> Result<()> {
        let outer = self.outer.pop().ok_or_else(|| self.scanner.invalid("a ) closes nothing"))?;
        let closed = mem::replace(&mut self.group, outer);
        self.captures = self.captures.max(closed.shared_numbers.map_or(0, |(_, most)| most));
        let group = closed.finish();
        if levels(&group) > MAX_LEVELS {
            return Err(self.scanner.invalid(&format!(
                "groups, branches and quantifiers nest at most {MAX_LEVELS} deep together"
            )));
        }
        self.atom(group);
        Ok(())
    }
}
