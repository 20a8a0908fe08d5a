//! Inputs that once made a decoder, or the code behind it, panic.

use crate::TARGETS;
use crate::samples::from_hex;

/// A target, what is wrong with the input, and the input.
const FINDS: &[(&str, &str, &str)] = &[
    ("journal", "the last offset has ended", "03000000ffffffffffffffffff0100"),
    ("journal", "a skip runs backwards, twice", "030200090102006402"),
    (
        "journal",
        "a run of offsets ends before it starts",
        "010701010501ffffffffffffffffff010001ffffffffffffffffff010000",
    ),
    (
        "trace",
        "a step is later than time goes",
        "0309000003616e6e0000000000feffffffffffffffff010205",
    ),
    (
        "ledger",
        "an envelope has less money than shares",
        "0a2d2d0a0a2d2d0a01026b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b017301610180c0e285e368050080897a00000000",
    ),
    (
        "ledger",
        "an envelope has more money than can be doubled",
        "0a2d2d0a0a2d2d0a01026b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b01730161ffffffffffffffffff0180c0e285e368050080897a00000000",
    ),
    (
        "ledger",
        "a claim leaves nothing for the others",
        "0a2d2d0a0a2d2d0a01026b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b017301610580c0e285e368050080897a0000000101620500",
    ),
    (
        "ledger",
        "a credit is for a partition that does not exist",
        "01000000010900026b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b000173016101000a2d2d0a0a2d2d0a",
    ),
    (
        "ledger",
        "a credit has the last number",
        "0a2d2d0a0a2d2d0a0a2d2d0a01000173016102006b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6bffffffffffffffffff0101000100",
    ),
];

#[test]
fn no_find_does_harm_any_more() {
    for (name, fault, hex) in FINDS {
        let target = TARGETS.iter().find(|target| target.name == *name).expect(name);
        let run = std::panic::catch_unwind(|| target.run(&from_hex(hex)));
        assert!(run.is_ok(), "{name}: {fault}");
    }
}
