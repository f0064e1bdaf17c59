mod bodies;
mod model;
mod races;
mod rig;
