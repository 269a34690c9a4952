//! The gateway, as a binary of this crate so that Cargo builds it before the tests that start it.

fn main() -> std::process::ExitCode {
    extender_gateway::main()
}
