//! The commands that call a node: send, trace and recall.
