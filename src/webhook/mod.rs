//! The repair at admission: a pure decision, and the server that asks for it.

pub mod decision;
pub mod server;
