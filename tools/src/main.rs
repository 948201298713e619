//! The `ebb` program.

fn main() -> std::process::ExitCode {
    ebbdb_tools::cli::main()
}
