mod fuzzing;
mod layers;
mod object_store_suite;
mod simulation;
