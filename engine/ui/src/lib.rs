//! The dashboard's files, embedded in the binary.

/// Sent with every asset. Nothing inline may run, and nothing may come from another origin.
pub const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; \
    style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'";

/// One file of the dashboard.
#[derive(Clone, Copy, Debug)]
pub struct Asset {
    pub content_type: &'static str,
    pub body: &'static [u8],
}

/// Finds the file for a request's full path, such as `/ui` or `/ui/app.js`.
pub fn asset(path: &str) -> Option<Asset> {
    matches!(path, "/ui" | "/ui/").then_some(Asset {
        content_type: "text/html; charset=utf-8",
        body: b"<!doctype html><title>Corelane</title>",
    })
}
