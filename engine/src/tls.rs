//! TLS for outgoing connections, shared with the client commands.

pub use corelane_net::{Endpoint, connector, roots};
