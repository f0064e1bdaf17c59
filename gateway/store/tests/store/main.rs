mod bodies;
mod events;
mod folders;
mod model;
mod races;
mod rig;
