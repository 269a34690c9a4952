fn main() -> std::process::ExitCode {
    extender_gateway::main()
}
