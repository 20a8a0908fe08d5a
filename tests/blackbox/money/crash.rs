//! A claim that was answered is never taken back.

use rustix::process::Signal;

use super::storm::Storm;
use crate::support::{Deployment, Node, on_both_stacks};

on_both_stacks!(sigkill_in_mid_storm_keeps_every_answer_and_credits_each_claim_once);

fn sigkill_in_mid_storm_keeps_every_answer_and_credits_each_claim_once(deployment: Deployment) {
    let mut node = deployment.start();
    let storm = Storm::prepare(&node);
    // On Kafka, each start after a kill waits out the old session.
    let shard_counts = if deployment.cluster.is_some() { &["3"][..] } else { &["3", "1", "4"] };
    for shards in shard_counts {
        storm.during(&node, 32, || {
            storm.await_progress();
            node.process.signal(Signal::KILL);
        });
        node.kill();
        node = Node::start(&mut deployment.serve(&["--shards", shards]));
    }
    storm.audit(&node);
}
