//! Sound inputs, most of them from the fixtures that pin the stored formats.

use corelane_core::journal::FORMAT_VERSION;
use corelane_core::state::State;
use corelane_ledger::rows::RowId;
use serde_json::Value;

use crate::frames::{SEPARATOR, unseal};
use crate::ledger::PARTITION;
use crate::setting::{self, POLICY};
use crate::stored;

fn fixture(path: &str) -> String {
    std::fs::read_to_string(format!("{}/../{path}", env!("CARGO_MANIFEST_DIR"))).expect(path)
}

pub fn from_hex(hex: &str) -> Vec<u8> {
    let digits = Vec::from_iter(hex.chars().filter_map(|digit| digit.to_digit(16)));
    digits.chunks(2).map(|pair| (pair[0] * 16 + pair[1]) as u8).collect()
}

/// Each version's records of a kind.
fn released(kind: &str) -> Vec<Vec<Vec<u8>>> {
    let of_version = |version| {
        let text = fixture(&format!("core/tests/format/version-{version}.txt"));
        let records = text.split("\n\n").filter_map(|record| record.strip_prefix(kind));
        records.map(from_hex).map(|it| if version < 3 { it } else { unseal(it) }).collect()
    };
    (1..=FORMAT_VERSION).map(of_version).collect()
}

pub fn messages() -> Vec<Vec<u8>> {
    let samples = [
        r#"{"user":"ann","id":7,"lane":"bulk","tenant":"shop","campaign":"c","scene":"s"}"#,
        r#"[{"user":"\u00e4","title":"T","body":"B\n","data":{"a":[1.5,null]},"delay":"1h 5m","ttl":"2d"}]"#,
        "{\"users\":[\"a\",3,{\"user\":\"b\"}],\"send_at\":\"2027-01-16T08:00:00+08:00\"}\n{\"user\":\"c\"}",
        r#"{"user":"a","channel":"ios","tokens":["ab12"],"resend":"r","expires_at":"2027-02-01T00:00:00Z"}"#,
        r#"{"user":"a","template":"t","params":{"n":1}}"#,
        r#"{"user":"a","title":"T","locales":{"de_AT":{"title":"D"},"zh-Hant":{"body":"B"}}}"#,
        r#"{"user":"a","title":"T","options":{"sound":"s","badge":1,"image":"https://example.com/i","category":"c","thread_id":"t","collapse_id":"k"}}"#,
        r#"{"user":"a","body":"B","options":{"apns":{"headers":{"apns-priority":"5"},"payload":{"aps":{}}},"fcm":{"android":{"ttl":"1s"}}}}"#,
    ];
    samples.map(Vec::from).into()
}

pub fn campaigns() -> Vec<Vec<u8>> {
    let samples = [
        [r#"{"title":"T","ttl":"1h","locales":{"de":{"title":"D"}}}"#, r#""ann""#, "de_AT"],
        [r#"{"id":1,"channel":"ios","body":"B","options":{"badge":1}}"#, "7", "zh-Hant-TW"],
        [r#"{"template":"t","params":{"n":1}}"#, r#"{"user":"ann","params":{"n":2}}"#, "iw"],
    ];
    samples.map(|parts| parts.map(str::as_bytes).join(SEPARATOR)).into()
}

pub fn gorush() -> Vec<Vec<u8>> {
    // Some have half of a surrogate pair, which a `Value` cannot hold.
    let recorded =
        fixture("gorush/tests/recorded.json").replace("\\ud", "\\u0").replace("\\uD", "\\u0");
    let recorded: Value = recorded.parse().expect("it is JSON");
    let requests = recorded["accepted"].as_array().into_iter().flatten();
    let requests = requests.map(|case| case["request"].to_string().into_bytes());
    requests.filter(|request| corelane_gorush::read(request, 100).is_ok()).collect()
}

/// Whole journals, and each entry alone, which is quicker to run and to mutate.
pub fn journals() -> Vec<Vec<u8>> {
    let mut journals = [released("entry"), released("walk")].concat();
    journals.retain(|entries| !entries.is_empty());
    journals.iter().map(|entries| entries.join(SEPARATOR)).chain(journals.concat()).collect()
}

pub fn segments() -> Vec<Vec<u8>> {
    ["parcel", "failure", "paused"].map(|kind| released(kind).concat()).concat()
}

pub fn directives() -> Vec<Vec<u8>> {
    let orders = released("order").concat();
    [released("directive").concat(), vec![orders.join(SEPARATOR)], orders].concat()
}

pub fn trace_blocks() -> Vec<Vec<u8>> {
    let trace = |entries: Vec<Vec<u8>>| {
        let mut state = State::new(&POLICY);
        for entry in entries {
            state.replay(&crate::frames::seal(&entry)).expect("it was released");
        }
        unseal(stored::serve(setting::campaigns(), state, &[]))
    };
    released("entry").into_iter().map(trace).collect()
}

/// The released book from its entries alone, and each of its rows in the place where it can be read.
pub fn books() -> Vec<Vec<u8>> {
    let (mut from_entries, mut books) = (vec![Vec::new(); 3], Vec::new());
    let base_key = RowId::Base.key(PARTITION);
    for line in fixture("ledger/tests/ledger/version-1.txt").lines().skip(1) {
        let [kind, place, _, contents] = Vec::from_iter(line.split(','))[..] else { continue };
        let record = unseal(from_hex(contents));
        if kind == "entry" {
            from_entries.extend((place == PARTITION.to_string()).then_some(record));
            continue;
        }
        let mut rows = vec![Vec::new(); 3];
        // A key is a partition, and then the number of a `RowId`'s variant.
        match from_hex(place)[base_key.len() - 1] {
            variant @ (0 | 1) => rows[usize::from(variant)] = record,
            3 => rows[2] = record,
            _ => continue,
        }
        books.push(rows.join(SEPARATOR));
    }
    books.push(from_entries.join(SEPARATOR));
    books
}
