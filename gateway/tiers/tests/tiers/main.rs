mod aging;
mod flaky;
mod moves;
mod rig;
