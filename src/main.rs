fn main() -> std::process::ExitCode {
    routewatch::run()
}
