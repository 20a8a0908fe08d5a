//! The `apns` and `fcm` channels.

mod requests;
