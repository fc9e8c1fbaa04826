//! The `selector-guard` command. Its WebAssembly twin runs the same code, so that lives in the library.

fn main() -> std::process::ExitCode {
    selector_guard::main()
}
