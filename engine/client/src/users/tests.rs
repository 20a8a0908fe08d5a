use std::io::Write;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::Result;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::columns::TableOptions;
use super::requests::{Pass, post_all};
use super::{export, file};
use crate::BadInput;
use crate::limits::IMPORT_REQUEST_ROWS;
use crate::node::Node;
use crate::testing::Mock;
use crate::users_file::{Entry, Spool};

fn spool(text: impl AsRef<[u8]>, options: &TableOptions) -> Result<Spool> {
    let mut file = NamedTempFile::new()?;
    file.write_all(text.as_ref())?;
    file::read(file.path(), options)
}

fn read_with(text: impl AsRef<[u8]>, options: &TableOptions) -> Value {
    let mut spool = spool(text, options).unwrap();
    let batch = spool.batches(usize::MAX).unwrap().next().unwrap().unwrap();
    serde_json::from_str(&Entry::array(&batch)).unwrap()
}

fn read(text: impl AsRef<[u8]>) -> Value {
    read_with(text, &TableOptions::default())
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let expected = json!([{
        "user": "007", "locale": "de", "tags": ["vip", "new in"], "timezone": "UTC",
        "quiet_hours": { "start": "22:00", "end": "08:00" },
        "device": { "channel": "ios", "token": "t" },
    }]);
    for csv in [
        "user,locale,tags,timezone,quiet_hours,channel,token\n007,de,\"vip,new in\",UTC,22:00-08:00,ios,t",
        "Customers;\r\n\r\nUser ID;Name;Language;TAGS;Time Zone;Quiet Hours;Channel;Device Token\r\n\
         ;;\r\n'007;Ann;de;vip | new in;UTC;22:00 – 08:00;ios;t\r\n",
        "uid\tlang\tTag 1\tTag 2\tTag 3\ttz\tquiet_start\tquiet_end\tchannel\tpush_token\n\
         007\tde\tvip\tnew in\t\tUTC\t10:00 PM\t08:00:00\tios\tt\n",
        "user|locale|tags|tz|quiet|opt_out|channel|token\n\
         007|de|{vip,\"new in\"}|UTC|22:00 to 08:00|no|ios|t\n(1 row)\n",
        "user;locale;tags;tz;dnd;devices;channel;token\n007;de;['vip', 'new in'];UTC;22:00-08:00;NULL;ios;t",
    ] {
        assert_eq!(read(csv), expected, "{csv}");
    }
}

#[test]
fn an_empty_cell_keeps_its_setting_unless_it_is_to_clear_it() {
    let csv = "user,locale,opt_out_scenes,token\nu1,,[],\nu2,de,,a\nu2,,,b\n";
    let device = |token| json!({ "channel": "ios", "token": token });
    let mut options = TableOptions { channel: Some("ios".into()), ..TableOptions::default() };
    let mut expected = json!([
        { "user": "u1", "opt_out": { "scenes": [] } },
        { "user": "u2", "locale": "de", "device": device("a") },
        { "user": "u2", "device": device("b") },
    ]);
    assert_eq!(read_with(csv, &options), expected);
    options.clear_empty = true;
    (expected[0]["locale"], expected[1]["opt_out"]) = (Value::Null, json!({ "scenes": null }));
    assert_eq!(read_with(csv, &options), expected);
}

#[test]
fn what_is_unclear_is_refused_with_its_line_and_cause() {
    for (text, mentions) in [
        ("user,locale,Language\nu1,de,fr\n", ["line 1", "same setting"]),
        ("user,quiet_start\nu1,22:00\n", ["line 1", "`quiet_end`"]),
        ("user,quiet_start,quiet_end\nu1,22:00,\n", ["line 2", "an end"]),
        ("user,channel,address\nu1,ios,t\n", ["line 1", "`token`"]),
        ("user,token\nu1,t\n", ["line 2", "--channel"]),
        ("user,channel,token\nu1,sms,8.6138E+12\n", ["line 2", "spreadsheet"]),
        ("user,unsubscribed\nu1,no\nu2,yes\n", ["line 3", "opt_out_scenes"]),
        ("user,tags\nu1,#N/A\n", ["line 2", "spreadsheet"]),
        ("user,tags\nu1,vip,de\n", ["line 2", "quotes"]),
        ("user;tags\nu1;{\"plan\":\"gold\"}\n", ["line 2", "object"]),
        ("user;tags\nu1;['a,b']\n", ["line 2", "JSON"]),
        ("user,tag\nu1,vip\nu2,vip\nu1,de\n", ["line 4", "one cell"]),
        ("{\"user\":\"u1\"}\n\n{\"user\":\n", ["line 3", "one line"]),
        ("{\"user\":\"u1\"}\n\"u2\"\n", ["line 2", "object"]),
        ("// users\n{\"user\":\"u1\"}\n", ["line 1", "JSON"]),
        ("[{\"user\":\"u1\"}]", ["array", "jq"]),
        ("\n", ["empty", "nothing was imported"]),
    ] {
        let error = spool(text, &TableOptions::default()).map(drop).unwrap_err();
        assert!(error.is::<BadInput>(), "{error:#}");
        assert!(mentions.iter().all(|words| error.to_string().contains(words)), "{text}: {error}");
    }
}

#[test]
fn any_text_is_read_back_from_an_export() {
    let texts = "u1|=1+1|-|+86 1|@a|'7|'a|NULL|true|#N/A|1.5E+9|1001.0|Total|(2 rows)|---|a,b|a;b|\
                 [a]|{a}|\"a\"|\"| a |a\nb|\t=1|\u{9b}|\u{feff}a|\u{fffd}|user|sep=;|Made on 5 May";
    for text in texts.split('|') {
        let device = json!({ "channel": text, "token": text });
        let mut user = json!({
            "user": text, "tags": [text], "opt_out": { "scenes": [text, "b"], "tenants": [text] },
            "devices": [device],
        });
        let mut csv = Vec::from(export::HEADER);
        export::write_rows(&mut csv, &user.to_string()).unwrap();
        user.as_object_mut().unwrap().remove("devices");
        user["device"] = device;
        assert_eq!(read(&csv), json!([user]), "{}", String::from_utf8_lossy(&csv));
    }
}

/// Three requests' worth. The first row of each request is the given one.
fn rows(firsts: [&str; 3]) -> Spool {
    let row = |at: usize| match at % IMPORT_REQUEST_ROWS {
        0 => format!("{}\n", firsts[at / IMPORT_REQUEST_ROWS]),
        _ => format!("u{at},,\n"),
    };
    let rows: String = (0..3 * IMPORT_REQUEST_ROWS).map(row).collect();
    spool(format!("user,channel,token\n{rows}"), &TableOptions::default()).unwrap()
}

#[test]
fn a_request_waits_only_for_one_that_names_its_user_or_token() {
    for (firsts, connections) in [
        (["a,c,1", "b,c,2", "c,c,3"], 3),
        (["a,c,1", "a,c,2", "a,c,3"], 1),
        (["a,c,1", "b,c,1", "c,c,1"], 1),
    ] {
        let mock = Mock::start(|_| Some((200, json!({ "users": 1 }))));
        let node = Node::new(&mock.url, None, None).unwrap();
        post_all((&node, 0), &mut rows(firsts), Pass::Apply, &AtomicU32::new(0)).unwrap();
        assert_eq!(mock.connections(), connections, "{firsts:?}");
    }
}

#[test]
fn a_failure_names_its_line_and_no_later_request_counts_as_done() {
    let mock = Mock::start(|body| match body[0]["user"].as_str() {
        Some("b") => Some((400, json!({ "index": 2, "detail": "user 2: no" }))),
        _ => Some((200, json!({ "users": 1 }))),
    });
    let (node, done_line) = (Node::new(&mock.url, None, None).unwrap(), AtomicU32::new(0));
    let posted = post_all((&node, 0), &mut rows(["a,,", "b,,", "c,,"]), Pass::Apply, &done_line);
    assert_eq!(format!("{:#}", posted.unwrap_err()), "line 5004: 400 Bad Request: no");
    assert_eq!(done_line.load(Ordering::Relaxed), 5001);
}
