//! The grammar of values, by recursive descent.
//!
//! ```text
//! expression = product { ("+" | "-") product }
//! product    = signed { ("*" | "/" | "%") signed }
//! signed     = [ "+" | "-" ] primary { step }
//! primary    = numeral | string | regex | document | array | "(" expression ")"
//!            | [ "new" ] name [ arguments ]
//! step       = "." name [ arguments ] | "[" expression "]"
//! ```
//!
//! Outside brackets, a line end finishes an expression that is complete.

use super::expression::{Chain, Expression, Kind, Member, Operation, Step, StepKind};
use super::number::{self, Numbers};
use super::quoted;
use super::scanner::Scanner;
use crate::error::excerpt;
use crate::text::{Need, Source};
use crate::{Error, Position, Result};
use bson::Bson;

/// A document's 100 levels, and the call and the command around it.
const MAX_NESTING: usize = 120;
/// A value takes far more memory than its text. The largest document has under 3 million.
const MAX_VALUES: usize = 4_000_000;

const KEYWORDS: [&str; 24] = [
    "async", "await", "break", "case", "catch", "class", "const", "continue", "delete", "do",
    "else", "export", "for", "function", "if", "import", "let", "return", "switch", "throw", "try",
    "typeof", "var", "while",
];

pub(crate) struct Parser<'a> {
    pub scanner: Scanner<'a>,
    numbers: Numbers,
    /// Whether operators are read. In data, `2031-10-26` must not come to 1995.
    calculates: bool,
    nesting: usize,
    values: usize,
}

impl<'a> Parser<'a> {
    pub(crate) fn new(source: impl Source + 'a, numbers: Numbers) -> Self {
        Self { scanner: Scanner::new(source), numbers, calculates: true, nesting: 0, values: 0 }
    }

    /// For a data file, which calculates only in a constructor's arguments.
    pub(super) fn for_data(source: impl Source + 'a) -> Self {
        let mut parser = Self { calculates: false, ..Self::new(source, Numbers::Json) };
        parser.scanner.is_data = true;
        parser
    }

    /// One outermost value of a data file, which nothing after its end goes on with.
    pub(super) fn datum(&mut self) -> Result<Expression> {
        let at = self.scanner.position();
        if self.scanner.peek() != Some('{') {
            return Err(self.scanner.unexpected("a document"));
        }
        Ok(Expression { at, kind: self.primary()? })
    }

    /// Reads one outermost item with `read`, within the limits. `None` is the end of the text.
    pub(crate) fn next_item<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        self.scanner.restart_size_limit();
        let found = self.scanner.skip_space(Need::Start);
        if found.is_none() {
            return self.scanner.check().map(|()| None);
        }
        self.scanner.restart_size_limit();
        (self.nesting, self.values) = (0, 0);
        // Text that could not be read is the real cause of a syntax error at its edge.
        read(self).map(Some).or_else(|error| self.scanner.check().and(Err(error)))
    }

    pub(crate) fn expression(&mut self) -> Result<Expression> {
        if !self.calculates {
            let value = self.signed()?;
            self.skip_space_after_value();
            return Ok(value);
        }
        self.operations(&['+', '-'], |parser| parser.operations(&['*', '/', '%'], Self::signed))
    }

    fn operations(
        &mut self,
        operators: &[char],
        operand: fn(&mut Self) -> Result<Expression>,
    ) -> Result<Expression> {
        let first = operand(self)?;
        let mut rest = Vec::new();
        loop {
            self.skip_space_after_value();
            let at = self.scanner.position();
            let Some(operator) = self.scanner.take_if(|next| operators.contains(&next)) else {
                break;
            };
            if self.scanner.peek() == Some(operator) {
                return Err(
                    Error::not_javascript(format!("there is no `{operator}{operator}`")).at(at)
                );
            }
            rest.push(Operation { at, operator, operand: operand(self)? });
        }
        if rest.is_empty() {
            return Ok(first);
        }
        Ok(Expression { at: first.at, kind: Kind::Arithmetic(Box::new(first), rest) })
    }

    fn skip_space_after_value(&mut self) {
        if self.nesting == 0 {
            self.scanner.skip_space_in_line();
        } else {
            self.scanner.skip_space(Need::Rest);
        }
    }

    fn signed(&mut self) -> Result<Expression> {
        self.scanner.skip_space(Need::Rest);
        let at = self.scanner.position();
        self.count_value()?;
        let sign = self.scanner.take_if(|next| matches!(next, '+' | '-'));
        self.scanner.skip_space(Need::Rest);
        if self.at_numeral() {
            // With its sign, since the least int64 has no positive twin.
            let value = number::numeral(&mut self.scanner, sign == Some('-'), self.numbers);
            return Ok(constant(at, value.map_err(|error| error.at(at))?));
        }
        let operand = self.followed()?;
        let Some(sign) = sign else { return Ok(operand) };
        let factor = constant(at, if sign == '-' { -1 } else { 1 });
        let product = vec![Operation { at, operator: '*', operand }];
        Ok(Expression { at, kind: Kind::Arithmetic(Box::new(factor), product) })
    }

    fn count_value(&mut self) -> Result<()> {
        self.values += 1;
        if self.values > MAX_VALUES {
            let message = format!(
                "the {} holds more than {MAX_VALUES} values: split it",
                self.scanner.unit()
            );
            return Err(Error::invalid(message).at(self.scanner.position()));
        }
        Ok(())
    }

    fn at_numeral(&mut self) -> bool {
        let first = if self.scanner.peek() == Some('.') {
            self.scanner.peek_second()
        } else {
            self.scanner.peek()
        };
        first.is_some_and(|first| first.is_ascii_digit())
    }

    fn followed(&mut self) -> Result<Expression> {
        let at = self.scanner.position();
        let kind = self.primary().map_err(|error| error.at(at))?;
        let mut steps = Vec::new();
        self.steps(&mut steps)?;
        let kind = match kind {
            Kind::Named(mut chain) => {
                chain.steps.append(&mut steps);
                Kind::Named(chain)
            }
            kind if steps.is_empty() => kind,
            kind => Kind::Followed(Box::new(Expression { at, kind }), steps),
        };
        Ok(Expression { at, kind })
    }

    fn primary(&mut self) -> Result<Kind> {
        match self.scanner.peek() {
            Some('{') => self.list('}', Self::member).map(Kind::Document),
            Some('[') => self.list(']', Self::expression).map(Kind::Array),
            Some('(') => self.bracketed(')').map(|inner| inner.kind),
            Some('"' | '\'') => {
                quoted::string(&mut self.scanner).map(|text| Kind::Constant(text.into()))
            }
            Some('/') => quoted::regex_literal(&mut self.scanner).map(Kind::Constant),
            Some(next) if starts_name(next) => self.named(),
            _ => Err(self.scanner.unexpected("a value")),
        }
    }

    fn named(&mut self) -> Result<Kind> {
        let mut name = self.name()?;
        if let Some(value) = named_constant(&name) {
            return Ok(Kind::Constant(value));
        }
        if KEYWORDS.contains(&name.as_str()) {
            return Err(Error::not_javascript(format!("there is no `{name}`")));
        }
        let is_new = name == "new";
        if is_new {
            name = self.name()?;
        }
        // `Date.now` and `console.log` are single names.
        if (name.starts_with(char::is_uppercase) || name == "console") && self.scanner.eat('.') {
            name = format!("{name}.{}", self.name()?);
        }
        // `new` changes nothing, except that JavaScript's `Date()` without it is a string.
        if is_new && name == "Date" {
            name.insert_str(0, "new ");
        }
        let arguments = self.arguments()?.or(is_new.then(Vec::new));
        Ok(Kind::Named(Chain { name, arguments, steps: Vec::new() }))
    }

    fn name(&mut self) -> Result<String> {
        if !self.scanner.skip_space(Need::Rest).is_some_and(starts_name) {
            return Err(self.scanner.unexpected("a name"));
        }
        Ok(self.scanner.take_while(continues_name))
    }

    fn arguments(&mut self) -> Result<Option<Vec<Expression>>> {
        self.skip_space_after_value();
        let calculates = std::mem::replace(&mut self.calculates, true);
        let given = (self.scanner.peek() == Some('(')).then(|| self.list(')', Self::expression));
        self.calculates = calculates;
        given.transpose()
    }

    /// Reads any `.field`, `.method(...)` and `[index]` that come next.
    pub(crate) fn steps(&mut self, steps: &mut Vec<Step>) -> Result<()> {
        loop {
            self.skip_space_after_value();
            if self.scanner.eat('.') {
                self.scanner.skip_space(Need::Rest);
                self.count_value()?;
                let at = self.scanner.position();
                let name = self.name()?;
                let kind = match self.arguments()? {
                    Some(arguments) => StepKind::Call(name, arguments),
                    None => StepKind::Field(name),
                };
                steps.push(Step { at, kind });
            } else if self.scanner.peek() == Some('[') {
                let index = self.bracketed(']')?;
                steps.push(Step { at: index.at, kind: StepKind::Index(Box::new(index)) });
            } else {
                return Ok(());
            }
        }
    }

    fn member(&mut self) -> Result<Member> {
        let at = self.scanner.position();
        let is_escaped = self.scanner.peek_second() == Some('\\');
        let name = match self.scanner.peek() {
            Some('"' | '\'') => quoted::string(&mut self.scanner)?,
            Some(next) if continues_name(next) => self.scanner.take_while(continues_name),
            _ => return Err(self.scanner.unexpected("a field name or `}`")),
        };
        if name.contains('\0') {
            return Err(Error::invalid("a field name cannot hold a NUL character").at(at));
        }
        match self.scanner.skip_space(Need::Rest) {
            Some(':') => drop(self.scanner.take()),
            Some(mark @ ('.' | '-')) => {
                let message =
                    format!("a field name with `{mark}` needs quotes, as in \"a{mark}b\"");
                return Err(Error::invalid(message).at(at));
            }
            _ => return Err(self.scanner.unexpected(&format!("`:` after {}", excerpt(&name)))),
        }
        Ok(Member {
            at,
            is_verbatim: is_escaped && name.starts_with('$'),
            name,
            value: self.expression()?,
        })
    }

    /// Items between brackets, with commas between them and perhaps after the last.
    fn list<T>(&mut self, closer: char, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let opened = self.open()?;
        let mut items = Vec::new();
        while self.scanner.skip_space(Need::Rest).is_some_and(|next| next != closer) {
            items.push(item(self)?);
            if !self.scanner.eat(',') {
                break;
            }
        }
        self.close(opened, closer, "`,` or ")?;
        items.shrink_to_fit();
        Ok(items)
    }

    fn bracketed(&mut self, closer: char) -> Result<Expression> {
        let opened = self.open()?;
        let inner = self.expression()?;
        self.close(opened, closer, "")?;
        Ok(inner)
    }

    fn open(&mut self) -> Result<Position> {
        let at = self.scanner.position();
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            return Err(Error::invalid(format!(
                "brackets are nested more than {MAX_NESTING} deep, and a document may have 100 \
                 levels: flatten it"
            ))
            .at(at));
        }
        self.scanner.take();
        Ok(at)
    }

    fn close(&mut self, opened: Position, closer: char, alternative: &str) -> Result<()> {
        self.nesting -= 1;
        if self.scanner.eat(closer) {
            Ok(())
        } else if self.scanner.peek().is_none() {
            Err(Error::invalid(format!("this bracket is never closed with `{closer}`")).at(opened))
        } else {
            Err(self.scanner.unexpected(&format!("{alternative}`{closer}`")))
        }
    }
}

fn constant(at: Position, value: impl Into<Bson>) -> Expression {
    Expression { at, kind: Kind::Constant(value.into()) }
}

fn named_constant(name: &str) -> Option<Bson> {
    Some(match name {
        "true" => true.into(),
        "false" => false.into(),
        "null" | "undefined" => Bson::Null,
        "NaN" => f64::NAN.into(),
        "Infinity" => f64::INFINITY.into(),
        _ => return None,
    })
}

pub(crate) fn starts_name(next: char) -> bool {
    next.is_alphabetic() || matches!(next, '_' | '$')
}

pub(crate) fn continues_name(next: char) -> bool {
    starts_name(next) || next.is_ascii_digit()
}
