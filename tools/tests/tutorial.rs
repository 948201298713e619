//! Checks `docs/tutorial.md` against the example `login_store`, which is the program it builds.
//!
//! It is a test program of its own because the example needs another working directory, and that
//! is shared by the whole process.

#![cfg(test)]

#[path = "../../engine/examples/login_store.rs"]
mod login_store;

const PAGE: &str = include_str!("../../docs/tutorial.md");
const EXAMPLE: &str = include_str!("../../engine/examples/login_store.rs");

fn blocks(language: &str) -> impl Iterator<Item = &'static str> {
    PAGE.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language))
}

#[test]
fn the_rust_blocks_add_up_to_the_example() {
    let shown: Vec<_> = blocks("rust").map(str::trim).collect();
    let code: Vec<_> = EXAMPLE.lines().skip_while(|line| line.starts_with("//!")).collect();
    assert_eq!(shown.join("\n\n"), code.join("\n").trim());
}

/// The page marks these blocks `shell-session`, since `console` blocks are run without the store
/// that the example leaves. In them ` ... ` stands for any text, and columns may differ in width.
#[cfg(unix)]
#[test]
fn ebb_shows_the_store_as_the_page_does() {
    let dir = tempfile::tempdir().unwrap();
    std::env::set_current_dir(&dir).unwrap();
    login_store::main().unwrap();

    let lines = |text: &str| -> Vec<String> {
        text.trim().lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect()
    };
    let sessions: Vec<_> = blocks("shell-session\n$ ebb ").collect();
    assert!(!sessions.is_empty());
    for session in sessions {
        let (arguments, expected) = session.split_once('\n').unwrap();
        let output = std::process::Command::new("sh")
            .args(["-c", &format!("\"$0\" {arguments} 2>&1"), env!("CARGO_BIN_EXE_ebb")])
            .output()
            .unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        let context = format!("$ ebb {arguments}\n{printed}");
        assert!(output.status.success(), "{context}");

        let (printed, expected) = (lines(&printed), lines(expected));
        assert_eq!(printed.len(), expected.len(), "{context}");
        for (printed, expected) in printed.iter().zip(&expected) {
            let agrees = match expected.split_once(" ...") {
                Some((start, end)) => printed.starts_with(start) && printed.ends_with(end.trim()),
                None => printed == expected,
            };
            assert!(agrees, "{context}-- expected the line:\n{expected}");
        }
    }
}
