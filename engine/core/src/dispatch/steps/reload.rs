//! Takes up new tenants, pauses and rates.

use std::sync::Arc;

use super::orders;
use crate::dispatch::pipeline::Pipeline;
use crate::policy::Policy;

pub fn reload(p: &mut Pipeline, policy: Arc<Policy>) {
    let old = p.cx.reload(policy);
    let added = p.add_routes();
    if old.tenants.is_empty() && !p.cx.policy.tenants.is_empty() {
        p.spill_queues.start_mixing();
    }
    p.spill_queues.stop_mixing_if_done(&p.cx);
    for tenant in 0..added.start {
        if p.scheduler.limits(tenant) != Some(p.cx.controls.limits(&p.cx.policy, tenant)) {
            apply_limits(p, tenant);
        }
    }
    orders::restart_walks(p);
    // A tenant that is back in the config may have segments from before. They have been lined up on
    // the shared routes, and must be found there.
    for name in added.map(|tenant| p.cx.policy.tenant_name(tenant)) {
        for number in p.partitions.numbers() {
            p.partitions[number].share_segments_of(name, &p.cx.policy);
        }
    }
}

pub fn apply_limits(p: &mut Pipeline, tenant: usize) {
    p.scheduler.set_limits(tenant, p.cx.controls.limits(&p.cx.policy, tenant));
    for route in p.cx.routes.of_tenant(tenant) {
        if p.scheduler.is_limited(route) {
            Vec::from_iter(p.scheduler.ready(route)).into_iter().for_each(|it| p.unreserve(it));
            p.release_for_others(route);
        }
    }
    p.scheduler.give_turns(tenant);
}
