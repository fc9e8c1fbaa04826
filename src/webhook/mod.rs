//! The mutating admission webhook, which makes the repair as objects reach the API server.
//!
//! `decision` works out what to do with one object, and does no I/O of its own. `server` serves that over HTTPS.

pub mod decision;
pub mod server;
