//! The splicer. The first two bytes choose the edit, and the rest is the stream.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some((choice, Ok(stream))) =
        input.split_first_chunk().map(|(choice, rest)| (choice, str::from_utf8(rest)))
    {
        selector_guard::fuzz::check_splice(stream, *choice);
    }
});
