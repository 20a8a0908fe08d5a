//! `corelane users`.

use std::collections::BTreeSet;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{client, json};
use crate::support::{
    Deployment, Ended, Node, Process, Sink, TENANTS, assert_fields, on_both_stacks, wait_until,
};

fn run(deployment: &Deployment, node: &Node, line: &str) -> Ended {
    Process::run(&mut client(deployment, node, line))
}

fn user(node: &Node, name: &str) -> Value {
    node.get(&format!("/v1/users/{name}")).send().assert_json(200)
}

fn exported(deployment: &Deployment, node: &Node) -> BTreeSet<String> {
    let lines = run(deployment, node, "users export --json").assert_success();
    lines.lines().map(String::from).collect()
}

fn table(users: usize) -> String {
    let rows: String = (0..users).map(|user| format!("u{user},en,hook,t{user}\n")).collect();
    format!("user,locale,channel,token\n{rows}")
}

#[test]
fn a_spreadsheet_sets_what_it_names_and_keeps_the_rest() {
    let sink = Sink::start();
    let deployment = Deployment::embedded().sending_to(&sink);
    let node = deployment.start();
    let old = json!({ "channel": "hook", "token": "old" });
    node.set_user("007", json!({ "opt_out": { "scenes": ["sale"] }, "devices": [old] }));
    let csv = "\u{feff}Customers;;\r\n\r\nUser ID;E-Mail;Language;Tags;Time Zone;Opt-out scenes;Token\r\n\
               007;a@example.com;de_at;vip, de;europe/vienna;;phone\r\n;;\r\n007;;;;;;tablet\r\n";
    let mut import = client(&deployment, &node, "users import - --channel hook --json");
    let ended = Process::spawn(&mut import, csv).wait();
    assert!(ended.stderr.contains("`E-Mail`"), "{}", ended.stderr);
    assert_eq!(json(&ended.assert_success()), json!({ "rows": 2, "imported": true }));
    let devices = ["old", "phone", "tablet"].map(|it| json!({ "channel": "hook", "token": it }));
    let expected = json!({
        "locale": "de-AT", "tags": ["vip", "de"], "timezone": "Europe/Vienna", "devices": devices,
        "opt_out": { "scenes": ["sale"], "tenants": [] },
    });
    assert_fields(&user(&node, "007"), expected);

    deployment.write("users.csv", "user,tags\n007,\n");
    run(&deployment, &node, "users import users.csv --clear-empty").assert_success();
    assert_fields(&user(&node, "007"), json!({ "locale": "de-AT", "tags": [] }));
}

#[test]
fn a_bad_last_row_is_named_and_nothing_is_imported() {
    let sink = Sink::start();
    let deployment = Deployment::embedded().sending_to(&sink);
    let node = deployment.start();
    let import = |text: &str, options: &str| {
        deployment.write("users", text);
        run(&deployment, &node, &format!("users import users{options}"))
    };
    for (row, cause) in [("x,German,,", "language tag"), ("x,,sms,1", "sms"), (",de,,", "empty")] {
        import(&(table(5001) + row), "").assert_failure(2, &["line 5003", cause, "was imported"]);
    }
    import("{\"user\":\"a\"}\n\n{\"user\":\"b\",\"tag\":[]}\n", "")
        .assert_failure(2, &["line 3", "tag", "Nothing was imported"]);
    assert!(import(&table(2), " --dry-run").assert_success().starts_with("Checked 2 rows"));
    assert_eq!(exported(&deployment, &node), BTreeSet::new());
}

on_both_stacks!(the_last_row_of_a_user_and_the_last_user_of_a_token_win);
fn the_last_row_of_a_user_and_the_last_user_of_a_token_win(deployment: Deployment) {
    let sink = Sink::start();
    let deployment = deployment.sending_to(&sink);
    let node = deployment.start();
    deployment.write("users.csv", &(table(5000) + "u4999,fr,hook,t4998\n"));
    run(&deployment, &node, "users import users.csv").assert_success();
    let last = user(&node, "u4999");
    assert_eq!([&last["locale"], &last["devices"][1]["token"]], ["fr", "t4998"]);
    assert_eq!(user(&node, "u4998")["devices"], json!([]));
    assert_eq!(exported(&deployment, &node).len(), 5000);
}

#[test]
fn an_export_holds_no_formula_and_imports_again_unchanged() {
    let sink = Sink::start();
    let start = || {
        let deployment = Deployment::embedded().sending_to(&sink);
        (deployment.start(), deployment)
    };
    let (node, deployment) = start();
    node.set_user("plain", json!({}));
    for name in ["=SUM(A1)", "+86138", "NULL", "a,\"b\"\n\u{1b}", "王芳"] {
        let devices =
            [1, 2].map(|n| json!({ "channel": "hook", "token": format!("-{n}{name:?}") }));
        let settings = json!({
            "locale": "zh-Hant", "tags": ["@a", "b,c"], "timezone": "Asia/Taipei",
            "quiet_hours": "22:00-08:00", "opt_out": { "scenes": ["=s"], "tenants": ["t", "u"] },
            "devices": devices,
        });
        node.set_user(name, settings);
    }
    let all = exported(&deployment, &node);
    assert_eq!(all.len(), 6);
    for format in ["csv", "jsonl"] {
        let file = run(&deployment, &node, &format!("users export --format {format}"));
        let file = file.assert_success();
        let is_formula = |cell: &str| cell.starts_with(['=', '+', '-', '@']);
        assert!(!file.split([',', '\n']).any(is_formula) && !file.contains('\u{1b}'), "{file}");
        let (other_node, other) = start();
        for (deployment, node) in [(&deployment, &node), (&other, &other_node)] {
            deployment.write("export", &file);
            run(deployment, node, "users import export").assert_success();
            assert_eq!(exported(deployment, node), all, "{file}");
        }
    }
}

#[test]
fn an_interrupted_import_says_how_far_it_got_and_is_finished_by_the_same_command() {
    const USERS: usize = 30_000;
    let deployment = Deployment::embedded();
    let node = deployment.start();
    let rows: String = (0..USERS).map(|user| format!("u{user},en\n")).collect();
    deployment.write("users.csv", &format!("user,locale\n{rows}"));
    let first = Process::spawn(&mut client(&deployment, &node, "users import users.csv"), "");
    wait_until("the first request to be imported", || first.stderr().contains("imported"));
    first.signal(Signal::TERM);
    let stderr = first.wait().stderr;
    let (_, rest) = stderr.split_once("up to line ").unwrap_or_else(|| panic!("{stderr}"));
    assert!(rest.contains("safe to run the same command again"), "{stderr}");
    let line: usize = rest.split(' ').next().unwrap().parse().unwrap();
    assert_eq!(user(&node, &format!("u{}", line - 2))["locale"], "en");

    run(&deployment, &node, "users import users.csv").assert_success();
    assert_eq!(exported(&deployment, &node).len(), USERS);
}

#[test]
fn both_commands_need_the_users_right() {
    let deployment = Deployment::embedded().with(TENANTS).with("tenants.ads.rights = ['send']");
    let node = deployment.start();
    for line in ["users export --key ads-key", "users import missing.csv --key ads-key"] {
        let ended = run(&deployment, &node, line);
        ended.assert_failure(2, &["403"]);
        assert_eq!(ended.stdout, "");
    }
}
