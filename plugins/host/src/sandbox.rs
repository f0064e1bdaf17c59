//! The WebAssembly engine, and one instance of a module within its limits.
//!
//! An error here is a clause about the module, such as "it ran out of fuel".

use std::sync::OnceLock;

use wasmtime::{
    Config, Engine, Instance, Memory, Module, ResourceLimiter, Store, Trap, TypedFunc, WasmFeatures,
    WasmParams, WasmResults,
};

use crate::{Result, excerpt, limits};

/// Made at first use, so that a server without plugins pays nothing for it.
fn engine() -> Result<&'static Engine, String> {
    static ENGINE: OnceLock<Result<Engine, String>> = OnceLock::new();
    let start = || {
        // Relaxed SIMD and the bits of a NaN are where processors differ. A key must be the same on all.
        let unwanted = WasmFeatures::RELAXED_SIMD
            | WasmFeatures::MEMORY64
            | WasmFeatures::MULTI_MEMORY
            | WasmFeatures::FUNCTION_REFERENCES
            | WasmFeatures::GC;
        let mut config = Config::new();
        config
            .wasm_features(unwanted, false)
            .cranelift_nan_canonicalization(true)
            .consume_fuel(true)
            .max_wasm_stack(limits::STACK_BYTES)
            .wasm_backtrace_max_frames(None)
            .generate_address_map(false);
        Engine::new(&config).map_err(|error| format!("WebAssembly cannot run on this machine: {error:#}"))
    };
    ENGINE.get_or_init(start).as_ref().map_err(String::clone)
}

pub fn compile(bytes: &[u8]) -> Result<Module, String> {
    Module::from_binary(engine()?, bytes)
        .map_err(|error| format!("the module is not valid: {}", excerpt(&format!("{error:#}"))))
}

/// Growth beyond a limit ends the call. A module that was only told no could return other keys than it should.
struct Limits;

impl ResourceLimiter for Limits {
    fn memory_growing(&mut self, _now: usize, wanted: usize, _most: Option<usize>) -> wasmtime::Result<bool> {
        if wanted > limits::MEMORY_BYTES {
            let cause = format!("it asked for more than {} MiB of memory", limits::MEMORY_BYTES >> 20);
            return Err(wasmtime::Error::msg(cause));
        }
        Ok(true)
    }

    fn memory_grow_failed(&mut self, error: wasmtime::Error) -> wasmtime::Result<()> {
        Err(error)
    }

    fn table_growing(&mut self, _now: usize, wanted: usize, _most: Option<usize>) -> wasmtime::Result<bool> {
        if wanted > limits::TABLE_ELEMENTS {
            let cause = format!("it asked for a table of more than {} elements", limits::TABLE_ELEMENTS);
            return Err(wasmtime::Error::msg(cause));
        }
        Ok(true)
    }

    fn tables(&self) -> usize {
        limits::TABLES
    }
}

fn explain(error: wasmtime::Error) -> String {
    match error.downcast_ref::<Trap>() {
        Some(Trap::OutOfFuel) => "it ran out of fuel".into(),
        Some(Trap::StackOverflow) => {
            format!("it needed more than {} KiB of stack", limits::STACK_BYTES >> 10)
        }
        Some(trap) => format!("it trapped: {}", trap.to_string().trim_start_matches("wasm trap: ")),
        None => excerpt(&format!("{error:#}")),
    }
}

pub struct Sandbox {
    store: Store<Limits>,
    instance: Instance,
    memory: Memory,
}

impl Sandbox {
    pub fn new(module: &Module) -> Result<Self, String> {
        let mut store = Store::new(module.engine(), Limits);
        store.limiter(|limits| limits);
        store.set_fuel(limits::FUEL_PER_CALL).map_err(explain)?;
        let instance = Instance::new(&mut store, module, &[]).map_err(explain)?;
        let memory = instance.get_memory(&mut store, "memory").ok_or("it does not export its memory")?;
        Ok(Self { store, instance, memory })
    }

    pub fn function<P: WasmParams, R: WasmResults>(&mut self, name: &str) -> Result<TypedFunc<P, R>, String> {
        self.instance
            .get_typed_func(&mut self.store, name)
            .map_err(|_| format!("it does not export {name} with the type that the ABI gives"))
    }

    /// `fuel` comes on top of what every call gets.
    pub fn call<P: WasmParams, R: WasmResults>(
        &mut self,
        function: &TypedFunc<P, R>,
        parameters: P,
        fuel: u64,
    ) -> Result<R, String> {
        self.store.set_fuel(limits::FUEL_PER_CALL + fuel).map_err(explain)?;
        function.call(&mut self.store, parameters).map_err(explain)
    }

    /// The memory from `address` to its end.
    pub fn tail(&self, address: u32) -> &[u8] {
        self.memory.data(&self.store).get(address as usize..).unwrap_or_default()
    }

    pub fn read(&self, address: u32, size: usize) -> Result<&[u8], String> {
        self.tail(address).get(..size).ok_or_else(|| outside(address, size))
    }

    pub fn write(&mut self, address: u32, size: usize) -> Result<&mut [u8], String> {
        let tail = self.memory.data_mut(&mut self.store).get_mut(address as usize..);
        tail.and_then(|tail| tail.get_mut(..size)).ok_or_else(|| outside(address, size))
    }
}

fn outside(address: u32, size: usize) -> String {
    format!("it returned {size} bytes at address {address}, which is outside its memory")
}
