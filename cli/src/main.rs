//! The `cutdeck` executable.

fn main() -> std::process::ExitCode {
    cutdeck_cli::run(std::env::args_os())
}
