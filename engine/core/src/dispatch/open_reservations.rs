//! Counts each route's reservations whose commit has yet to begin, over all partitions.

use super::held::Handle;
use super::routes::{PerRoute, RouteId, Routes};

/// The reservations of one journal entry.
pub type Reserved = [(Handle, RouteId)];

#[derive(Default)]
pub struct OpenReservations(PerRoute<usize>);

impl OpenReservations {
    pub fn add_routes(&mut self, routes: &Routes) {
        self.0.grow(routes, |_| 0);
    }

    pub fn on(&self, route: RouteId) -> usize {
        self.0[route]
    }

    pub fn add(&mut self, route: RouteId) {
        self.0[route] += 1;
    }

    /// For an entry that is closed, or dropped while it is open.
    pub fn remove(&mut self, reserved: &Reserved) {
        reserved.iter().for_each(|&(_, route)| self.0[route] -= 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dispatch::testing::{ROUTE, context, handles};

    #[test]
    fn each_route_counts_its_own() {
        let (mut open, [a, b]) = (OpenReservations::default(), handles());
        open.add_routes(&context().routes);
        [ROUTE, ROUTE, ROUTE, ROUTE.for_retries()].into_iter().for_each(|it| open.add(it));
        open.remove(&[(a, ROUTE), (b, ROUTE.for_retries())]);
        assert_eq!([ROUTE, ROUTE.for_retries()].map(|it| open.on(it)), [2, 0]);
    }
}
