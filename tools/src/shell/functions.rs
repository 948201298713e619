//! The functions that act on the shell itself. Those without arguments need no brackets.

use super::{Shell, help};
use crate::literal::call::{Arguments, Table};
use crate::literal::number::as_double;
use crate::{Error, Result};
use std::time::Duration;

/// How soon Ctrl-C ends a `sleep`.
const SLEEP_SLICE: Duration = Duration::from_millis(50);

type Function = fn(&mut Shell, &mut Arguments) -> Result<()>;

pub(super) const FUNCTIONS: Table<Function> = &[
    ("print(value...)", print),
    ("console.log(value...)", print),
    ("printjson(value)", |shell, arguments| shell.output.value(&arguments.value())),
    ("sleep(ms)", sleep),
    ("use(name)", |shell, arguments| shell.switch_to(shell.database.sibling(&arguments.string()?))),
    ("it()", next_page),
    ("help()", |shell, _| shell.output.print(&[help::overview().into()])),
    ("exit(status?)", exit),
    ("quit(status?)", exit),
];

fn print(shell: &mut Shell, arguments: &mut Arguments) -> Result<()> {
    shell.output.print(&arguments.rest())
}

fn sleep(shell: &mut Shell, arguments: &mut Arguments) -> Result<()> {
    let millis =
        as_double(&arguments.value()).filter(|millis| (0.0..f64::INFINITY).contains(millis));
    let millis = millis.ok_or_else(|| arguments.wrong("a number, 0 or more"))?;
    let mut left = Duration::from_millis(millis.ceil() as u64);
    while !left.is_zero() {
        let slice = if shell.interrupt.is_some() { left.min(SLEEP_SLICE) } else { left };
        (shell.sleep)(slice);
        shell.check_interrupt()?;
        left -= slice;
    }
    Ok(())
}

fn next_page(shell: &mut Shell, _: &mut Arguments) -> Result<()> {
    let cursor = shell.paused.take().ok_or_else(|| Error::invalid("no cursor has more to show"))?;
    shell.show_page(cursor)
}

fn exit(shell: &mut Shell, arguments: &mut Arguments) -> Result<()> {
    shell.exit_status = Some(arguments.optional(Arguments::integer)?.unwrap_or(0));
    Ok(())
}
