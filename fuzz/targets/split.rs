//! The stream splitter, the kind sniffer and the parser.
#![no_main]

libfuzzer_sys::fuzz_target!(|stream: &str| selector_guard::fuzz::check_split(stream));
