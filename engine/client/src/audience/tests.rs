use std::io::Write;

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::*;
use crate::message::Fields;

fn read(csv: impl AsRef<[u8]>, column: Option<&str>, message: &Fields) -> Result<Value> {
    let mut file = NamedTempFile::new()?;
    file.write_all(csv.as_ref())?;
    let wanted = ["name", "city", "code", "promo_code", "expires_at"].map(String::from);
    let wanted = if message.template.is_some() { &wanted[..] } else { &[] };
    let message = serde_json::to_value(message.message()?)?;
    let mut users = super::read(file.path(), column, &message, wanted)?;
    let mut entries = Vec::new();
    for batch in users.batches(100)? {
        entries.extend(batch?.iter().map(|entry| serde_json::from_str(&entry.json).unwrap()));
    }
    assert_eq!(users.entries, Vec::<Value>::len(&entries) as u64);
    Ok(Value::Array(entries))
}

fn templated() -> Fields {
    Fields { template: Some("sale".into()), ..Fields::default() }
}

fn users(csv: &str) -> Value {
    read(csv, None, &Fields::default()).unwrap_or_else(|error| panic!("{csv:?}: {error:#}"))
}

#[track_caller]
fn assert_refused(csv: &str, mentions: &[&str]) {
    let error = read(csv, None, &templated()).unwrap_err();
    assert!(error.is::<BadInput>(), "{error:#}");
    assert!(mentions.iter().all(|words| error.to_string().contains(words)), "{csv:?}: {error:#}");
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let expected = json!([
        { "user": "007", "params": { "name": "Li, Wei" } },
        { "user": "u2", "params": { "name": "Zoë" } },
    ]);
    let clean = "user,name\n007,\"Li, Wei\"\nu2,Zoë\n";
    let utf16: Vec<u8> =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read(utf16, None, &templated()).unwrap(), expected);
    for csv in [
        clean,
        "\u{feff}user;name\r\n007;Li, Wei\r\n;\r\n\r\nu2;Zoë",
        "name\t USER \nLi, Wei\t007\nZoë\t u2\n",
        "sep=;\nSpring sale;\n\nUser ID;name;\n007;Li, Wei;\nu2;Zoë;\n",
        "\"user\",\"name\"\r\"007\",\"Li, Wei\"\r\"user\",\"name\"\r\"u2\",\"Zoë\"\r",
        " user |  name\n------+---------\n 007  | Li, Wei\n u2   | Zoë\n(2 rows)\n\n",
        "+------+\n| user | name |\n+------+\n| 007 | Li, Wei |\n| u2 | Zoë |\n+--------+\n\
         2 rows in set (0.00 sec)\n",
        "user,name,note\n'007,\"Li, Wei\",#N/A\nu2,Zoë,\n(2 行记录),,\n",
        ",user,name\n0,007,\"Li, Wei\"\n1,u2,Zoë\n",
    ] {
        assert_eq!(read(csv, None, &templated()).unwrap(), expected, "{csv:?}");
    }
}

#[test]
fn a_list_needs_no_header() {
    for csv in ["01\na|2\n", "User\n01\na|2", "IDs\n01\n\na|2", "Our list\nuser\n01;\na|2;"] {
        assert_eq!(users(csv), json!(["01", "a|2"]));
    }
    assert_eq!(users("ann\nbob\n"), json!(["ann", "bob"]));
}

#[test]
fn other_columns_are_not_sent_without_a_template() {
    assert_eq!(users("user,secret\nu1,x\nu2,\n"), json!(["u1", "u2"]));
}

#[test]
fn the_column_of_users_can_be_named() {
    let csv = "user,Phone No\nann,0138\n";
    assert_eq!(read(csv, Some("phone_no"), &Fields::default()).unwrap(), json!(["0138"]));
    assert!(
        read(csv, Some("mail"), &Fields::default()).unwrap_err().to_string().contains("`mail`")
    );
}

#[test]
fn a_parameter_goes_by_its_heading_and_by_that_in_snake_case() {
    let entries = read("user,Promo Code\nu1,0042\n", None, &templated()).unwrap();
    assert_eq!(entries[0]["params"], json!({ "promo_code": "0042", "Promo Code": "0042" }));
    assert_refused("user,Name,name\nu1,a,b\n", &["line 1", "same parameter"]);
}

#[test]
fn an_empty_cell_needs_a_fallback() {
    let csv = "user,name,city\nu1,Ann,\nu2\n";
    assert_refused(csv, &["line 3: `name`", "line 2: `city`", "--param name=TEXT"]);
    let params = vec![("name".into(), "friend".into()), ("city".into(), String::new())];
    let entries = read(csv, None, &Fields { params, ..templated() }).unwrap();
    assert_eq!(entries[0]["params"], json!({ "name": "Ann", "city": "" }));
    assert_eq!(entries[1]["params"], json!({ "name": "friend", "city": "" }));
}

#[test]
fn a_parameter_whose_value_was_lost_is_refused() {
    for cell in [
        "#N/A",
        "#DIV/0!",
        "#WERT!",
        "Err:502",
        "######",
        "1.23457E+15",
        "\\N",
        "NULL",
        "Zo\u{fffd}",
    ] {
        assert_refused(&format!("user,code\nu1,7\nu2,{cell}\n"), &["line 3", "`code`", cell]);
    }
}

#[test]
fn a_parameter_is_read_as_it_was_meant() {
    let message = Fields { params: vec![("code".into(), "SALE".into())], ..templated() };
    let code = |cell| {
        read(format!("user,code\nu1,{cell}"), None, &message).unwrap()[0]["params"]["code"].take()
    };
    for (cell, meant) in [("'0042", "0042"), ("'-10%", "-10%"), ("\\N", "SALE")] {
        assert_eq!(code(cell), meant);
    }
    for cell in ["'99", "'tis", "#SALE!", "#1", "12e45", "Null", "N/A"] {
        assert_eq!(code(cell), cell);
    }
}

#[test]
fn a_column_named_like_a_field_is_refused_unless_it_is_accounted_for() {
    for heading in ["send_at", "Send At", "scheduled_at", "delay", "ttl", "lane", "body", "id"] {
        assert_refused(&format!("user,{heading}\nu1,\nu2,x\n"), &["line 3", heading, "--file"]);
    }
    let message = Fields { id: Some("a".into()), campaign: Some("spring".into()), ..templated() };
    let csv = "id,user,campaign,expires_at\n1,u1,spring,Sunday\n";
    let expected = json!([{ "user": "u1", "params": { "expires_at": "Sunday" } }]);
    assert_eq!(read(csv, None, &message).unwrap(), expected);
    assert!(read(csv.replace("spring", "autumn"), None, &message).is_err());
}

#[test]
fn a_repeated_user_is_sent_once_unless_the_rows_disagree() {
    let list: String = (0..3000).map(|row| format!("u{}\n", row % 1000)).collect();
    let once: Vec<String> = (0..1000).map(|user| format!("u{user}")).collect();
    assert_eq!(users(&list), json!(once));
    assert_refused("user,code\nu1,a\nu2,b\nu1,c\n", &["line 4", "line 2"]);
}

#[test]
fn a_bad_row_is_named_with_its_cause() {
    assert_refused("user,note\nu1,\"two\nlines\"\n1.38E+10,x\n", &["line 4", "spreadsheet"]);
    assert_refused("user\nu1\n1,38E+10\n", &["line 3", "spreadsheet"]);
    assert_refused("user\n-\nu1\n", &["line 2", "missing value"]);
    assert_refused("user,name\n,Ann\n", &["line 2", "empty"]);
    assert_refused("user,name\nu1,Li, Wei\n", &["line 2", "`Wei`"]);
    assert_refused("user,name\nu1,\"Ann\nu2,Bob\n", &["line 2", "quote"]);
    assert_refused("user,points\nu1,5\nTotal,5\n", &["line 3", "footer"]);
    assert_refused("user\nu1\nCOPY 1\n", &["line 3", "footer"]);
    assert_refused("user\n'u1'\n", &["line 2", "quote"]);
    assert_refused("user\nu1\nExported on 5 May\n", &["line 3", "footer"]);
}

#[test]
fn an_unclear_top_is_refused() {
    assert_refused("user\n\n", &["no users"]);
    assert_refused("phone\n0138\n0139\n", &["line 1", "heading"]);
    assert_refused("Spring sale 2026\nu1\nu2\n", &["line 1", "heading"]);
    assert_refused("u1\nu2\nuser\nu3\n", &["line 3", "line 2"]);
    assert_refused("phone,role\n0138,user\n0139,admin\n", &["line 2", "--user-column"]);
    assert_refused("phone,name\n0138,Ann\n", &["line 1", "--user-column"]);
    assert_refused("uid,username\n1,ann\n", &["`uid`", "`username`"]);
    assert_refused("{\"user\":\"u1\"}\n", &["JSON"]);
}
