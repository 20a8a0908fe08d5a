//! `corelane send --users-file`.

use std::collections::BTreeSet;

use rustix::process::Signal;
use serde_json::json;

use super::{TEMPLATE, await_status, client, json};
use crate::support::{
    Deployment, Process, Sink, assert_fields, await_switches, message, text, wait_until,
};

const SALE: &str = "send --users-file users.csv --campaign spring --template sale";
const NOTICE: &str = "send --users-file users.csv --campaign spring --title Notice";

fn table(users: usize) -> String {
    let rows: String = (0..users).map(|user| format!("u{user},Ann,{user:05}\n")).collect();
    format!("user,name,code\n{rows}")
}

#[test]
fn each_user_gets_their_own_text_in_the_bulk_lane() {
    let sink = Sink::start();
    let deployment = Deployment::embedded().sending_to(&sink).with(TEMPLATE);
    let node = deployment.start();
    let csv = "\u{feff}Spring;;\r\n User ;Name;CODE\r\n007;\"Li; {{ code }}\";0042\r\n;;\r\n";
    let mut send = client(&deployment, &node, &SALE.replace("users.csv", "-"));
    let summary = json(&Process::spawn(&mut send, csv).wait().assert_success());
    assert_eq!((&summary["accepted"], &summary["rerun"]), (&json!(1), &json!(false)));

    let delivered = &sink.await_confirmed(1)[0];
    let fields = ["user", "lane", "title", "body", "id"].map(|field| text(&delivered[field]));
    assert_eq!(fields, ["007", "bulk", "Hi Li; {{ code }}", "Use 0042", text(&summary["id"])]);
}

#[test]
fn a_bad_last_row_and_a_missing_column_send_nothing() {
    let sink = Sink::start();
    let deployment = Deployment::embedded().sending_to(&sink).with(TEMPLATE);
    let node = deployment.start();
    let run = |line: &str| Process::run(&mut client(&deployment, &node, line));
    deployment.write("users.csv", "user,name\nu1,Ann\n");
    for (line, cause) in [(SALE, "`code`"), (&SALE.replace("sale", "sael"), "\"sael\"")] {
        let refused = run(line);
        refused.assert_failure(2, &[cause, "sent nothing"]);
        let places = ["line ", "users[", "message 0"];
        assert!(!places.iter().any(|place| refused.stderr.contains(place)), "{}", refused.stderr);
        assert_eq!(refused.stderr.contains("another column"), line == SALE, "{}", refused.stderr);
    }
    deployment.write("users.csv", &(table(10_001) + "1.38E+10,Ann,1\n"));
    run(SALE).assert_failure(2, &["users.csv: line 10003", "spreadsheet"]);

    node.submit(&[message("u1", "bulk", "last")]);
    assert_eq!(sink.ids_before("last"), [""; 0]);
}

#[test]
fn a_dry_run_shows_each_rendered_message_fails_where_the_run_would_and_sends_nothing() {
    let sink = Sink::start();
    let deployment = Deployment::embedded().sending_to(&sink).with(TEMPLATE);
    let deployment = deployment.with("content.blocked_words = ['casino']");
    let node = deployment.start();
    let run = |line: &str| Process::run(client(&deployment, &node, line).arg("--dry-run"));
    deployment.write("users.csv", "user,name,code\nu1,Ann,0042\nu2,Casino,7\n");
    let ended = run(&format!("{SALE} --id s --delay 1h"));
    assert!(ended.stderr.contains("1 of them blocked"), "{}", ended.stderr);
    let shown = Vec::from_iter(ended.assert_success().lines().map(json));
    let fields = ["user", "id", "lane", "title", "body"].map(|field| &shown[0][field]);
    assert_eq!(fields, ["u1", "s", "bulk", "Hi Ann", "Use 0042"]);
    assert!(shown[0]["send_at"].is_string() && shown[0]["blocked"].is_null());
    assert!(text(&shown[1]["blocked"]).contains("casino"));

    run(&SALE.replace("sale", "sael")).assert_failure(2, &["no template", "sael"]);
    run(&format!("{SALE} --channel sms")).assert_failure(2, &["no channel"]);
    deployment.write("users.csv", &format!("{}long,{},1\n", table(2500), "n".repeat(2000)));
    run(SALE).assert_failure(2, &["line 2502", "title"]);
    deployment.write("users.csv", &table(100));
    let large = run(&format!("{NOTICE} --body {}", "b".repeat(30_000))).assert_success();
    let users = Vec::from_iter(large.lines().map(|line| json(line)["user"].take()));
    assert_eq!(users, Vec::from_iter((0..100).map(|user| format!("u{user}"))));

    node.submit(&[message("u1", "bulk", "last")]);
    assert_eq!(sink.ids_before("last"), [""; 0]);
}

#[test]
fn a_column_named_like_a_field_is_refused_unless_the_template_reads_it() {
    let sink = Sink::start();
    let deployment = Deployment::embedded().sending_to(&sink);
    let deployment = deployment.with("templates.sale.body = 'Dear {{ title }}'");
    let node = deployment.start();
    let run = |line: &str| Process::run(&mut client(&deployment, &node, line));
    deployment.write("users.csv", "user,title,send_at\nu1,Dr,2031-01-01T00:00:00Z\n");
    run(SALE).assert_failure(2, &["line 2", "`send_at`", "--send-at", "nothing was sent"]);
    run(NOTICE).assert_failure(2, &["line 2", "`title`"]);
    deployment.write("users.csv", "user,title\nu2,Dr\n");
    run(SALE).assert_success();
    let delivered = &sink.await_confirmed(1)[0];
    assert_eq!([&delivered["user"], &delivered["body"]], ["u2", "Dear Dr"]);
}

#[test]
fn a_spreadsheets_error_in_a_parameter_is_refused_with_its_line() {
    let deployment = Deployment::embedded().with(TEMPLATE);
    let node = deployment.start();
    for cell in ["#N/A", "#DIV/0!", "\\N", "1.23457E+15"] {
        deployment.write("users.csv", &format!("{}u9,Ann,{cell}\n", table(1)));
        Process::run(&mut client(&deployment, &node, SALE))
            .assert_failure(2, &["line 3", cell, "nothing was sent"]);
    }
}

#[test]
fn psqls_footer_is_no_user_and_a_spreadsheets_apostrophe_no_part_of_one() {
    let sink = Sink::start();
    let deployment = Deployment::embedded().sending_to(&sink);
    let node = deployment.start();
    deployment.write("users.csv", "user\n'+8613800138000\nu2\n(2 rows)\n");
    let summary = json(&Process::run(&mut client(&deployment, &node, NOTICE)).assert_success());
    assert_eq!(summary["accepted"], 2);
    let delivered = sink.await_confirmed(2);
    let users = BTreeSet::from_iter(delivered.iter().map(|message| text(&message["user"])));
    assert_eq!(users, ["+8613800138000", "u2"].into());
}

#[test]
fn a_row_that_the_node_refuses_is_named_and_can_be_corrected() {
    let sink = Sink::start();
    let deployment = Deployment::embedded().sending_to(&sink).with_channel("batch = 500");
    let deployment = deployment.with(TEMPLATE);
    let node = deployment.start();
    let run = || Process::run(&mut client(&deployment, &node, SALE));
    deployment.write("users.csv", &format!("{}long,{},1\n", table(10_005), "n".repeat(2000)));
    run().assert_failure(2, &["line 10007", "title", "10000 of 10006 users"]);
    deployment.write("users.csv", &format!("{}long,Nan,1\n", table(10_005)));
    assert_fields(&json(&run().assert_success()), json!({ "rerun": true, "added": 6 }));
    node.await_funnel("?campaign=spring", json!({ "delivered": 10_006 }));
}

#[test]
fn new_wording_after_an_interruption_needs_the_old_id_or_a_confirmation() {
    let deployment = Deployment::embedded().with(TEMPLATE);
    let node = deployment.start();
    let run = |line: &str| Process::run(client(&deployment, &node, line).args(["--delay", "1h"]));
    deployment.write("users.csv", &format!("{}long,{},1\n", table(10_000), "n".repeat(2000)));
    run(SALE).assert_failure(2, &["10000 of 10001 users"]);
    let refused = run(NOTICE);
    refused.assert_failure(2, &["both messages", "--new-message"]);
    let id = refused.stderr.split_once("add --id ").unwrap().1.split(' ').next().unwrap();

    let other = json(&run(&format!("{NOTICE} --new-message --body Other")).assert_success());
    assert_fields(&other, json!({ "added": 10_001, "rerun": false }));
    let finished = json(&run(&format!("{NOTICE} --id {id}")).assert_success());
    assert_fields(&finished, json!({ "name": "spring", "added": 1, "rerun": true }));
    let campaign = node.get("/v1/campaigns/spring").send().assert_json(200);
    assert_eq!(campaign["message"]["title"], "Notice");
}

#[test]
fn each_message_of_a_campaign_reaches_its_users_once_and_they_share_a_funnel() {
    let sink = Sink::start();
    let deployment = Deployment::embedded().sending_to(&sink);
    let node = deployment.start();
    deployment.write("users.csv", &table(2));
    let reminder = NOTICE.replace("Notice", "Reminder");
    let unnamed = NOTICE.replace("--campaign spring", &format!("--id {}", "i".repeat(256)));
    for added in [2, 0] {
        for line in [NOTICE, &reminder, &unnamed] {
            let summary = Process::run(&mut client(&deployment, &node, line)).assert_success();
            assert_fields(&json(&summary), json!({ "added": added, "rerun": added == 0 }));
        }
    }
    node.await_funnel("?campaign=spring", json!({ "delivered": 4 }));
    node.await_funnel("", json!({ "delivered": 6 }));
}

#[test]
fn a_chinese_column_fills_a_template_until_the_campaign_is_recalled() {
    let sink = Sink::start();
    let template = "[templates.sale]\ntitle = '{{ 姓名 }}{% if 积分|int > 3 %}!{% endif %}'";
    let deployment = Deployment::embedded().sending_to(&sink).with(template);
    let node = deployment.start();
    let run = |line: &str| Process::run(&mut client(&deployment, &node, line));
    deployment.write("users.csv", "user,姓名,积分\nu1,王芳,1\n");
    run(SALE).assert_success();
    assert_eq!(sink.await_confirmed(1)[0]["title"], "王芳");

    run("recall --campaign spring").assert_success();
    wait_until("the funnel to show the recall", || {
        json(&node.get("/v1/stats").send().body)["funnels"][0]["recalled_at"].is_string()
    });
    run(NOTICE).assert_failure(2, &["recalled", "new --campaign"]);
}

#[test]
fn a_campaign_that_was_recalled_before_its_first_message_is_refused() {
    let deployment = Deployment::embedded();
    let node = deployment.start();
    let run = |line: &str| Process::run(&mut client(&deployment, &node, line));
    deployment.write("users.csv", &table(1));
    run("recall --campaign spring").assert_success();
    await_switches(&[&node]);
    run(NOTICE).assert_failure(2, &["recalled", "new --campaign"]);
}

#[test]
fn a_run_that_was_killed_is_finished_by_the_same_command() {
    const USERS: usize = 30_000;
    let sink = Sink::start();
    let deployment = Deployment::embedded().sending_to(&sink).with_channel("batch = 500");
    let node = deployment.start();
    deployment.write("users.csv", &table(USERS));
    let first = Process::spawn(&mut client(&deployment, &node, NOTICE), "");
    wait_until("the first request to be accepted", || first.stderr().contains("accepted"));
    first.signal(Signal::KILL);
    first.wait();

    let summary = json(&Process::run(&mut client(&deployment, &node, NOTICE)).assert_success());
    assert_eq!((&summary["accepted"], &summary["rerun"]), (&json!(USERS), &json!(true)));
    node.await_ended("bulk", "delivered", USERS);
    node.await_idle();
    let delivered = sink.await_confirmed(USERS);
    let users: BTreeSet<&str> = delivered.iter().map(|message| text(&message["user"])).collect();
    assert_eq!((delivered.len(), users.len()), (USERS, USERS));
}

#[test]
fn a_rerun_keeps_the_delay_and_the_lane_until_it_names_a_time() {
    let sink = Sink::start();
    let deployment = Deployment::embedded().sending_to(&sink);
    let node = deployment.start();
    deployment.write("users.csv", &table(1));
    let run = |rest: &str| {
        let line = format!("{NOTICE} {rest}");
        json(&Process::run(&mut client(&deployment, &node, &line)).assert_success())
    };
    let first = run("--delay 1h --state-dir unused");
    for rest in ["--delay 1h", "--lane normal"] {
        let (id, send_at) = (&first["id"], &first["send_at"]);
        assert_fields(&run(rest), json!({ "id": id, "send_at": send_at, "lane": "bulk" }));
    }
    run("--send-at 2020-01-01T00:00:00Z");
    assert_eq!(sink.await_confirmed(1)[0]["id"], first["id"]);
}

#[test]
fn a_rerun_reaches_only_new_users_however_short_the_dedup_window_is() {
    let sink = Sink::start();
    let deployment = Deployment::embedded().sending_to(&sink).with("[dedup]\nwindow = '1s'");
    let node = deployment.start();
    let run = || json(&Process::run(&mut client(&deployment, &node, NOTICE)).assert_success());
    deployment.write("users.csv", &table(1));
    run();
    await_status(&node, "u0", "delivered");
    deployment.write("users.csv", &table(2));
    assert_fields(&run(), json!({ "accepted": 2, "added": 1, "rerun": true }));
    // Not even as a duplicate does the first user come up again.
    node.await_funnel("?campaign=spring", json!({ "delivered": 2 }));
}

#[test]
fn a_tenant_sends_with_its_own_key_and_an_admin_as_default() {
    let config = "admin_keys = ['admin-secret']\n[tenants.shop]\nkeys = ['shop-secret']";
    let deployment = Deployment::embedded().with(config);
    let node = deployment.start();
    deployment.write("users.csv", &table(1));
    let run =
        |key, line: &str| Process::run(client(&deployment, &node, line).env("CORELANE_KEY", key));
    let refused = run("wrong-secret", NOTICE);
    refused.assert_failure(2, &["401"]);
    assert!(!refused.stderr.contains("secret"), "{}", refused.stderr);
    run("shop-secret", NOTICE).assert_success();
    wait_until("the trace to show it", || {
        run("admin-secret", "trace u0").assert_success().contains("tenant shop")
    });
    let summary = run("admin-secret", NOTICE).assert_success();
    assert_eq!(json(&summary)["rerun"], false);
}
