mod bodies;
mod events;
mod model;
mod races;
mod rig;
