//! What `corelane check` makes of a source.

use crate::support::{Deployment, Ended, Process};

const SOURCE: &str = "sources.s = { brokers = '127.0.0.1:1', topic = 't', lane = 'bulk' }";

fn check(toml: &str) -> Ended {
    let deployment = Deployment::embedded().with(SOURCE).with(toml);
    let config = deployment.write("corelane.toml", &deployment.config());
    Process::run(deployment.command(&["check", "--config"]).arg(config))
}

#[test]
fn a_source_that_could_not_work_is_refused_with_its_key() {
    check("sources.s = { fields.user = '/u', defaults = { ttl = '1h', params.a = 1 } }")
        .assert_success();
    let cluster = "kafka.brokers = '127.0.0.1:1'\nmongodb.uri = 'mongodb://127.0.0.1:1'";
    for (toml, key, cause) in [
        ("sources.s.topic = 'a,b'", "topic", "one topic"),
        (&format!("{cluster}\nsources.s.topic = 'corelane.bulk'"), "topic", "Corelane's own"),
        ("tenants.a = {}", "tenant", "is required"),
        ("tenants.a.lanes = ['normal']\nsources.s.tenant = 'a'", "lane", "may not use bulk"),
        ("sources.s.fields.user = 'customer.id'", "fields.user", "JSON Pointer"),
        ("sources.s.fields = { user = '/u', data.a = '/~' }", "fields.data.a", "`~0`"),
        ("sources.s.fields.titel = '/t'", "fields.titel", "title"),
        ("sources.s.fields.tenant = '/t'", "fields.tenant", "cannot be set"),
        ("sources.s.fields.title = '/t'", "fields", "must map `user`"),
        ("sources.s.defaults.id = 'one'", "defaults.id", "cannot be set"),
        ("sources.s.defaults.ttl = 60", "defaults.ttl", "duration"),
        ("sources.s.defaults.channel = 'sms'", "defaults.channel", "no channel"),
        ("sources.s.defaults.template = 'x'", "defaults.template", "no template"),
        ("sources.s.properties.'group.id' = 'g'", "properties.group.id", "set by Corelane"),
    ] {
        check(toml).assert_failure(2, &[&format!("key `sources.s.{key}`"), cause]);
    }
}
