//! `--stack CONFIG`, given the config of a deployment that is in use.

use super::{Bench, FLOOD};
use crate::support::{Deployment, Sink, message, text};

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn a_run_takes_only_the_addresses_and_leaves_nothing_behind() {
    let real_channel = Sink::start();
    let production = Deployment::clustered()
        .sending_to(&real_channel)
        .with("kafka.properties.'ssl.key.password' = 's3cret'");
    let cluster = production.cluster();
    production.start().stop();
    cluster.produce("critical", &[], &[message("u1", "critical", "waiting")]);

    let bench = Bench::new(FLOOD);
    bench.write("production.toml", &production.config());
    let printed = bench.run("run small.toml --stack production.toml").assert_success();

    let [result, config, log] =
        ["result.json", "engine.toml", "engine.log"].map(|name| bench.read(&format!("out/{name}")));
    assert!(![&printed, &result, &config, &log].iter().any(|text| text.contains("s3cret")));
    assert_eq!(bench.json("result.json")["stack"], "own");
    let name = config.parse::<toml::Table>().unwrap()["mongodb"]["database"].clone();
    assert!(name.as_str().unwrap().starts_with("corelane-bench-"));
    cluster.await_gone(name.as_str().unwrap());

    assert_eq!((cluster.consume("critical").len(), cluster.consume("bulk").len()), (1, 0));
    assert!(real_channel.requests().is_empty());
    let _node = production.start();
    assert_eq!(text(&real_channel.await_confirmed(1)[0]["id"]), "waiting");
}
