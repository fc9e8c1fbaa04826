//! The whole filter, with its findings rendered. A form feed parts the baseline from the render.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (baseline, render) = input.split_once('\x0c').unwrap_or(("", input));
    selector_guard::fuzz::check_repair(render, baseline);
});
