//! The metadata seam on PostgreSQL, and leases on its clock.
//!
//! Both stores are one table. A commit is one call of a stored procedure, which locks what the commit checks
//! and writes; `schema.sql` has all that runs in the database.

mod address;
mod bulletins;
mod commits;
mod connections;
mod database;
mod locks;
mod node;
mod request;
mod rows;
mod turns;

pub use address::check_url;
pub use bulletins::{Bulletins, News};
pub use database::Database;
pub use node::{Identity, Node};
pub use request::{RoundTrips, as_request};
pub use rows::Space;
