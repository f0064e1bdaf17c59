//! The metadata seam on PostgreSQL, and leases on its clock.
